// Package apply makes a spoke's objects what its AppliedBundles order, and keeps them so. It needs
// no hub.
package apply

import (
	"context"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/spoke/connect"
	"github.com/flotilla-fleet/flotilla/internal/spoke/inventory"
	"github.com/flotilla-fleet/flotilla/internal/spoke/outcome"
	"github.com/flotilla-fleet/flotilla/internal/status"
)

// lookAgain is how often the agent checks on what it can't watch, such as another's object in its way.
const lookAgain = 10 * time.Second

type worker struct {
	spoke  *connect.Spoke
	client client.Client
	kinds  []inventory.Kind
	memory memories
}

// NewWorker serves one spoke.
func NewWorker(spoke *connect.Spoke) connect.Worker {
	return &worker{spoke: spoke, client: spoke.GetClient(), kinds: inventory.Kinds(spoke.Native)}
}

func (w *worker) Triggers() []connect.Trigger {
	triggers := []connect.Trigger{
		w.spoke.On(&v1alpha1.AppliedBundle{}, connect.Itself, nil),
		w.spoke.On(&corev1.Namespace{}, w.spoke.Tenants, nil),
		w.spoke.On(&corev1.Pod{}, w.awaitingPods, connect.Unchanged[corev1.Pod]),
	}
	for _, kind := range w.kinds {
		triggers = append(triggers, w.spoke.On(kind.New(), connect.Owner, onlyStatusChanged))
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
	return isDeployment && overQuota(before) == overQuota(after) && before.GetUID() == after.GetUID() && before.GetGeneration() == after.GetGeneration() &&
		maps.Equal(before.GetLabels(), after.GetLabels()) && inventory.Applied(before) == inventory.Applied(after)
}

// pass is one reconcile of one order.
type pass struct {
	*worker
	order  *v1alpha1.AppliedBundle
	memory *memory
	result outcome.Outcome
	// again is when to come back if no event does. Zero is never.
	again time.Duration
}

func (p *pass) namespace() string { return p.order.Spec.Workload.Namespace }

func (p *pass) problem(reason, message string) {
	p.result.Problems = append(p.result.Problems, v1alpha1.Problem{Reason: reason, Count: 1, Message: message})
}

func (p *pass) comeBack(after time.Duration) {
	if p.again == 0 || after < p.again {
		p.again = after
	}
}

func (w *worker) Reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	order, err := w.spoke.Order(ctx, name)
	if order == nil {
		// Its objects stay: only an order removes them.
		w.spoke.Outcomes.Forget(name)
		w.memory.forget(name)
		return reconcile.Result{}, err
	}
	p := &pass{worker: w, order: order, memory: w.memory.of(name), result: outcome.Outcome{Order: outcome.Held(order)}}
	if order.Spec.MinProtocol > v1alpha1.Protocol {
		// A later agent accepted it. Repairing by a part of it could undo the rest.
		w.spoke.Outcomes.Set(name, p.result)
		return reconcile.Result{}, nil
	}
	// Set before any pod is read, so that no event can slip in between.
	p.memory.awaitsPods.Store(true)
	var awaitsPods bool
	if order.Spec.Remove {
		err = p.remove(ctx)
		awaitsPods = !p.result.Done
	} else {
		awaitsPods, err = p.converge(ctx)
	}
	p.memory.awaitsPods.Store(awaitsPods)

	if status.Outdated(err) {
		return reconcile.Result{}, err
	}
	if err != nil {
		p.result.Done = false
		p.problem(v1alpha1.ProblemApplyFailed, err.Error())
	}
	w.spoke.Outcomes.Set(name, p.result)
	return reconcile.Result{RequeueAfter: p.again}, err
}

// converge applies the order's objects, then clears away what earlier orders left.
func (p *pass) converge(ctx context.Context) (awaitsPods bool, err error) {
	if allowed, err := p.admit(ctx); !allowed {
		return false, err
	}
	objects, complete, err := p.desired(ctx)
	if !complete {
		return false, err
	}
	if ok, err := p.survey(ctx, objects); !ok {
		return false, err
	}
	keepSelector(objects)
	var pods []corev1.Pod
	if !p.order.Spec.Observe.Only {
		if pods, err = p.spoke.Pods(ctx, &p.order.Spec.BundleSpec); err != nil {
			return false, err
		}
	}
	old := outdated(pods, p.order.Spec.Observe.TemplateHash)
	if old {
		makeRoom(objects, pods, &p.order.Spec.BundleSpec)
	}

	p.result.Done = true
	for _, o := range objects {
		// Pods must not start on config that couldn't be written.
		if err := p.put(ctx, o); err != nil {
			return false, err
		}
	}
	if !p.result.Done || p.order.Spec.Observe.Only {
		return false, nil
	}
	if err := p.prune(ctx, objects, old); err != nil {
		return true, err
	}
	return old, p.unstick(ctx, objects, pods)
}
