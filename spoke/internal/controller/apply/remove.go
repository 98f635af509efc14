package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/internal/discovery"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
	"github.com/flotilla-fleet/flotilla/spoke/internal/problems"
)

// remove deletes the Bundle's objects. It is done once they and their pods are gone.
func (p *pass) remove(ctx context.Context) error {
	if p.bundle.Spec.Observe.Only || names.Reserved(p.namespace()) {
		p.result.Done, p.result.SkipObservation = true, true
		return nil
	}
	if done, err := p.steps.removeObjects(ctx); !done {
		return err
	}
	if p.result.Done = true; len(p.result.Kept) > 0 {
		log.FromContext(ctx).Info("Left in place", "objects", p.result.Kept)
	}
	return nil
}

func (s *renderedSteps) removeObjects(ctx context.Context) (done bool, err error) {
	// The cache may lack an object that was created a moment ago, so an uncached list confirms the end.
	for _, uncached := range []bool{false, true} {
		// Nothing is desired, so every object is stale.
		owned, err := s.listStale(ctx, nil, uncached)
		if err != nil {
			return false, err
		}
		owned = s.excludeKept(owned)
		// Once the scale target has gone, the other objects wait for its pods.
		if !slices.ContainsFunc(owned, func(o *object) bool { return o.isScaleTarget }) {
			if remaining, err := s.remainingPods(ctx); remaining > 0 || err != nil {
				return false, err
			}
		}
		if len(owned) > 0 {
			s.deleteNext(ctx, owned)
			return false, nil
		}
	}
	return true, nil
}

func (s *manifestSteps) removeObjects(ctx context.Context) (done bool, err error) {
	if ready, err := s.prepareRemoval(ctx); !ready {
		return false, err
	}
	owned, err := s.stale(ctx, nil)
	if err != nil || s.waitingFor != "" {
		return false, err
	}
	if owned = s.excludeKept(owned); len(owned) > 0 {
		s.deleteNext(ctx, owned)
		return false, nil
	}
	s.result.Kept = append(s.result.Kept, s.templateClaims(ctx)...)
	return true, nil
}

// removalStep gives an object's place in a removal. The scale target goes first, and the objects that pods use go last.
func removalStep(o *object) int {
	switch {
	case o.isScaleTarget:
		return 0
	// These need the pods of their webhook or operator until they are gone.
	case o.configuresAdmission(), o.stage() == stageRest && o.live != nil && len(o.live.GetFinalizers()) > 0:
		return 1
	case o.stage() == stageWorkloads:
		return 2
	default:
		return 3
	}
}

// deleteNext deletes the objects of the first unfinished step. A step is finished once its pods are gone too.
func (p *pass) deleteNext(ctx context.Context, owned []*object) {
	slices.SortStableFunc(owned, func(a, b *object) int { return cmp.Or(removalStep(a)-removalStep(b), int(b.stage()-a.stage())) })
	step := slices.DeleteFunc(slices.Clone(owned), func(o *object) bool { return removalStep(o) != removalStep(owned[0]) })
	var pods []corev1.Pod
	for _, o := range step {
		p.deleteStale(ctx, o)
		pods = append(pods, o.pods...)
	}
	if i := slices.IndexFunc(step, func(o *object) bool { return o.terminating() && len(o.live.GetFinalizers()) > 0 }); i < 0 {
		p.reportRemainingPods(pods)
	} else if o := step[i]; p.blockedFor(o.String(), deletionReportDelay) {
		p.addProblem(v1alpha1.ProblemRemovalBlocked, fmt.Sprintf("%s is being deleted, and waits for the finalizers %s.", o, strings.Join(o.live.GetFinalizers(), ", ")))
	}
	p.requeueAfter(reportDelay)
}

// prepareRemoval gets the applier ready to remove a ManifestWorkload, and reports whether to go on.
func (s *manifestSteps) prepareRemoval(ctx context.Context) (_ bool, err error) {
	if s.ns, err = cached.Get(ctx, s.spoke.Cache, client.ObjectKey{Name: s.namespace()}, &corev1.Namespace{}); err != nil {
		return false, err
	}
	if s.ns != nil && s.ns.DeletionTimestamp != nil {
		// The namespace's deletion removes the applier's rights, and most of the objects.
		s.result.Done = len(s.state.inventory) == 0
		s.waitForNamespace()
		return false, nil
	}
	if s.ns == nil {
		s.forgetNamespaced(ctx)
	}
	if len(s.state.inventory) == 0 {
		err := s.rebuildInventory(ctx)
		return err == nil, err
	}
	s.state.rebuilt = true
	return s.bind(ctx, s.applier.Bind)
}

func (s *manifestSteps) waitForNamespace() {
	if !s.result.Done && s.blockedFor(s.namespace(), deletionReportDelay) {
		s.addProblem(v1alpha1.ProblemRemovalBlocked, "Namespace "+s.namespace()+" is being deleted on the spoke. The removal goes on when it is gone.")
	}
	s.requeueAfter(reportDelay)
}

// forgetNamespaced drops from the inventory the objects that were deleted with the namespace.
func (s *manifestSteps) forgetNamespaced(ctx context.Context) {
	for _, ref := range s.state.references() {
		if kind, err := s.spoke.Appliers.Kinds.FindAnyVersion(ctx, protocol.KindOf(ref)); err == nil && !kind.ClusterScoped {
			s.state.drop(&object{ObjectReference: ref})
		}
	}
}

// rebuildInventory rebuilds, from the spec's objects, an inventory that was lost with its AppliedBundle. It ignores
// missing rights, because an empty inventory more often means that nothing was ever applied.
func (s *manifestSteps) rebuildInventory(ctx context.Context) error {
	if s.state.rebuilt || s.ns == nil || !inspect.NamespaceAllowed(s.ns, s.spoke.AllowNamespaces) {
		return nil
	}
	objects, err := s.decode()
	if err != nil {
		return err
	}
	for _, target := range s.bundle.Spec.SecretTargets {
		objects = append(objects, &object{ObjectReference: v1alpha1.ObjectReference{APIVersion: "v1", Kind: kindSecret, Name: target.Name}})
	}
	for _, o := range objects {
		if o.kind, err = s.kind(ctx, o.gvk()); err == nil {
			err = s.readIfCacheStale(ctx, o)
		}
		if err != nil && !problems.LacksRight(err) && !errors.Is(err, discovery.ErrNotServed) {
			return err
		}
		if o.live != nil && owns(s.bundle.Name, o.live) {
			s.state.record(o)
		}
	}
	s.state.rebuilt = true
	return nil
}
