package apply

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/outcome"
	"github.com/flotilla-fleet/flotilla/spoke/internal/problems"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// pollInterval is how often the agent checks on something that it can't watch, such as a conflicting object.
const pollInterval = 10 * time.Second

const (
	// shortPollInterval is how often the agent checks on something that normally takes only a moment.
	shortPollInterval = 200 * time.Millisecond
	// maxUnreportedWait is how long passes may keep ending in such a short wait before that is reported as a Problem.
	maxUnreportedWait = 12 * time.Second
)

// clusterReconciler applies the AppliedBundles of one connection to a spoke.
type clusterReconciler struct {
	spoke  *provider.Spoke
	clock  clock.PassiveClock
	kinds  []cache.Kind
	states applyStates
}

// pass is one reconcile of one AppliedBundle.
type pass struct {
	*clusterReconciler
	bundle *v1alpha1.AppliedBundle
	state  *applyState
	steps  kindSteps
	// ns is the workload's namespace, once it is known to exist.
	ns *corev1.Namespace
	// waitingFor, if set, names something that the pass must wait a moment for. The pass then has no outcome yet.
	waitingFor string
	// again is true if the pass has itself ended that wait.
	again  bool
	result outcome.Outcome
	// requeueDelay is when to reconcile again if no event comes. Zero means never.
	requeueDelay time.Duration
}

func (p *pass) namespace() string { return p.bundle.Spec.Workload.Namespace }

func (p *pass) isManifestWorkload() bool { return protocol.CarriesManifests(&p.bundle.Spec.BundleSpec) }

func (p *pass) addProblem(reason, message string) {
	p.result.Problems = append(p.result.Problems, v1alpha1.Problem{Reason: reason, Count: 1, Message: message})
}

func (p *pass) waitFor(what string) {
	p.waitingFor = cmp.Or(p.waitingFor, what)
}

func (p *pass) requeueAfter(after time.Duration) {
	if p.requeueDelay == 0 || after < p.requeueDelay {
		p.requeueDelay = after
	}
}

func (r *clusterReconciler) newPass(applied *v1alpha1.AppliedBundle) *pass {
	return &pass{clusterReconciler: r, bundle: applied, state: r.states.of(applied.Name), result: outcome.Outcome{Version: protocol.VersionOf(applied)}}
}

func (r *clusterReconciler) reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	applied, err := r.spoke.GetAppliedBundle(ctx, name)
	if applied == nil {
		// The objects stay. Only a spec with remove set deletes them.
		r.spoke.Outcomes.Forget(name)
		r.states.forget(name)
		r.spoke.Appliers.Release(name)
		return reconcile.Result{}, err
	}
	p := r.newPass(applied)
	if protocol.TooNew(&applied.Spec.BundleSpec, r.spoke.Protocol) {
		// A newer agent accepted this spec. Repairing from the fields that this agent knows could undo the others.
		r.spoke.Outcomes.Set(name, p.result)
		return reconcile.Result{}, nil
	}
	if last, ok := r.spoke.Outcomes.Get(name, p.result.Version); ok && last.Done && applied.Spec.Remove {
		return reconcile.Result{}, nil
	}
	// Set this before reading any pod, so that no pod event is missed in between.
	p.state.awaitsPods.Store(true)
	awaitsPods, err := p.run(ctx)
	if err == nil && p.again {
		// In a burst, a requeue would wait behind every other Bundle.
		p = r.newPass(applied)
		awaitsPods, err = p.run(ctx)
	}
	p.state.awaitsPods.Store(awaitsPods)

	if statuswriter.IsStaleWrite(err) {
		p.waitFor("a current view, after " + err.Error())
		p.result.Done, err = false, nil
	}
	if err != nil {
		p.result.Done = false
		p.addProblem(problems.Reason(err), err.Error())
	}
	if p.stillWaiting(ctx) && err == nil {
		return reconcile.Result{RequeueAfter: shortPollInterval}, nil
	}
	if applied.Spec.Remove && p.result.Done {
		r.spoke.Appliers.Release(name)
	}
	r.spoke.Outcomes.Set(name, p.result)
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: p.requeueDelay}, nil
}

// stillWaiting reports whether to leave the outcome unpublished for now. A wait that lasts too long becomes a Problem.
func (p *pass) stillWaiting(ctx context.Context) bool {
	since := &p.state.waitingSince
	if p.waitingFor == "" {
		*since = time.Time{}
		return false
	}
	if since.IsZero() {
		*since = p.clock.Now()
	}
	if p.clock.Since(*since) < maxUnreportedWait {
		return true
	}
	p.result.Done = false
	p.addProblem(v1alpha1.ProblemApplyFailed, "The agent is still waiting for "+p.waitingFor+".")
	log.FromContext(ctx).Info("Still waiting", "for", p.waitingFor)
	p.requeueAfter(reportDelay)
	return false
}

func (p *pass) run(ctx context.Context) (awaitsPods bool, err error) {
	if p.steps, err = p.newSteps(); err != nil {
		return false, err
	}
	if p.bundle.Spec.Remove {
		err = p.remove(ctx)
		awaitsPods = !p.result.Done
	} else {
		p.state.rebuilt = false
		awaitsPods, err = p.converge(ctx)
	}
	return awaitsPods, cmp.Or(err, p.steps.finish(ctx))
}
