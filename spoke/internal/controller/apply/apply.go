// Package apply makes a spoke's objects what its AppliedBundles order, and keeps them so. It needs
// no hub.
package apply

import (
	"cmp"
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/applier"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
	"github.com/flotilla-fleet/flotilla/spoke/internal/outcome"
)

// lookAgain is how often the agent checks on what it can't watch, such as another's object in its way.
const lookAgain = 10 * time.Second

const (
	// soon is how often it checks on what takes a moment.
	soon = 200 * time.Millisecond
	// longestSilence is how long passes may end in such a wait before that is reported.
	longestSilence = 12 * time.Second
)

type worker struct {
	spoke  *connection.Spoke
	kinds  []cache.Kind
	memory memories
}

// NewWorker serves one spoke.
func NewWorker(spoke *connection.Spoke) connection.Worker {
	return &worker{spoke: spoke, kinds: cache.Kinds(spoke.PoolVersion)}
}

func (w *worker) Triggers() []connection.Trigger {
	triggers := []connection.Trigger{
		w.spoke.On(&v1alpha1.AppliedBundle{}, connection.Itself, nil),
		w.spoke.On(&corev1.Namespace{}, w.spoke.Tenants, nil),
		w.spoke.On(&corev1.Pod{}, w.awaitingPods, connection.Unchanged[corev1.Pod]),
		w.spoke.OnCarried(false),
		w.spoke.OnWatchHealth(),
	}
	for _, kind := range w.kinds {
		triggers = append(triggers, w.spoke.On(kind.New(), connection.Owner, onlyStatusChanged))
	}
	return triggers
}

func (w *worker) awaitingPods(ctx context.Context, pod client.Object) []string {
	var bundles []string
	for _, bundle := range w.spoke.Observers(ctx, pod) {
		if w.memory.awaitsPods(bundle) {
			bundles = append(bundles, bundle)
		}
	}
	return bundles
}

// onlyStatusChanged skips a Deployment's progress, which is most of its events.
func onlyStatusChanged(before, after client.Object) bool {
	_, isDeployment := after.(*appsv1.Deployment)
	return isDeployment && overQuota(before) == overQuota(after) && cache.SameSpec(before, after)
}

// pass is one reconcile of one order.
type pass struct {
	*worker
	order  *v1alpha1.AppliedBundle
	memory *memory
	store  store
	// applier is set for a ManifestWorkload.
	applier *applier.Applier
	// ns is the workload's namespace, once it is known to exist.
	ns *corev1.Namespace
	// ordered has the order's objects, and forbidden those for which the applier lacks a right.
	ordered, forbidden []*object
	// waitingFor, if set, names something that takes a moment. The pass then has no outcome yet.
	waitingFor string
	result     outcome.Outcome
	// again is when to come back if no event does. Zero is never.
	again time.Duration
}

func (p *pass) namespace() string { return p.order.Spec.Workload.Namespace }

func (p *pass) problem(reason, message string) {
	p.result.Problems = append(p.result.Problems, v1alpha1.Problem{Reason: reason, Count: 1, Message: message})
}

func (p *pass) wait(what string) {
	p.waitingFor = cmp.Or(p.waitingFor, what)
}

func (p *pass) comeBack(after time.Duration) {
	if p.again == 0 || after < p.again {
		p.again = after
	}
}

func (w *worker) Reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	order, err := w.spoke.GetAppliedBundle(ctx, name)
	if order == nil {
		// Its objects stay: only an order removes them.
		w.spoke.Outcomes.Forget(name)
		w.memory.forget(name)
		w.spoke.Appliers.Release(name)
		return reconcile.Result{}, err
	}
	p := &pass{worker: w, order: order, memory: w.memory.of(name), result: outcome.Outcome{Version: protocol.VersionOf(order)}}
	if protocol.TooNew(&order.Spec.BundleSpec, w.spoke.Protocol) {
		// A later agent accepted it. Repairing by a part of it could undo the rest.
		w.spoke.Outcomes.Set(name, p.result)
		return reconcile.Result{}, nil
	}
	if last, ok := w.spoke.Outcomes.Get(name, p.result.Version); ok && last.Done && order.Spec.Remove {
		return reconcile.Result{}, nil
	}
	// Set before any pod is read, so that no event can slip in between.
	p.memory.awaitsPods.Store(true)
	awaitsPods, err := p.run(ctx)
	p.memory.awaitsPods.Store(awaitsPods)

	if statuswriter.IsStaleWrite(err) {
		return reconcile.Result{}, err
	}
	if err != nil {
		p.result.Done = false
		p.problem(reasonOf(err), err.Error())
	}
	if p.stillWaiting() && err == nil {
		return reconcile.Result{RequeueAfter: soon}, nil
	}
	if order.Spec.Remove && p.result.Done {
		w.spoke.Appliers.Release(name)
	}
	w.spoke.Outcomes.Set(name, p.result)
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: p.again}, nil
}

// stillWaiting reports whether the outcome can wait for what the pass waits for. Otherwise that becomes its problem.
func (p *pass) stillWaiting() bool {
	since := &p.memory.waitingSince
	if p.waitingFor == "" {
		*since = time.Time{}
		return false
	}
	if since.IsZero() {
		*since = time.Now()
	}
	if time.Since(*since) < longestSilence {
		return true
	}
	p.result.Done = false
	p.problem(v1alpha1.ProblemApplyFailed, "The agent is still waiting for "+p.waitingFor+".")
	p.comeBack(patience)
	return false
}

func reasonOf(err error) string {
	switch {
	case applier.LacksRight(err):
		return v1alpha1.ProblemForbidden
	case cache.Unwatched(err):
		return v1alpha1.ProblemWatchFailed
	default:
		return v1alpha1.ProblemApplyFailed
	}
}

func (p *pass) run(ctx context.Context) (awaitsPods bool, err error) {
	p.store = agentStore{p}
	if protocol.CarriesManifests(&p.order.Spec.BundleSpec) {
		if err := p.impersonate(); err != nil {
			return false, err
		}
	}
	if p.order.Spec.Remove {
		err = p.remove(ctx)
		awaitsPods = !p.result.Done
	} else {
		p.memory.salvaged = false
		awaitsPods, err = p.converge(ctx)
	}
	if p.applier != nil {
		err = cmp.Or(err, p.finishManifests(ctx))
	}
	return awaitsPods, err
}
