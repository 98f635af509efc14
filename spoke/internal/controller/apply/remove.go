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
	"github.com/flotilla-fleet/flotilla/spoke/internal/applier"
	"github.com/flotilla-fleet/flotilla/spoke/internal/discovery"
)

// remove deletes what the Bundle owns, and is done once that and its pods are gone.
func (p *pass) remove(ctx context.Context) error {
	if p.bundle.Spec.Observe.Only || names.Reserved(p.namespace()) {
		p.result.Done, p.result.NamespaceDenied = true, true
		return nil
	}
	if p.applier != nil {
		if ready, err := p.prepareRemoval(ctx); !ready {
			return err
		}
	}
	// The cache may lack an object that was created a moment ago, so the API server has the last word.
	for _, fresh := range []bool{false, true} {
		owned, err := p.store.stale(ctx, nil, fresh)
		if err != nil || p.waitingFor != "" {
			return err
		}
		owned = p.excludeKept(owned)
		if p.applier == nil && !slices.ContainsFunc(owned, func(o *object) bool { return o.isScaleTarget }) {
			if left, err := p.deleteOrphanedPods(ctx); left > 0 || err != nil {
				return err
			}
		}
		if len(owned) > 0 {
			p.deleteNext(ctx, owned)
			p.requeueAfter(reportDelay)
			return nil
		}
		if p.applier != nil {
			p.result.Kept = append(p.result.Kept, p.templateClaims(ctx)...)
			break
		}
	}
	if p.result.Done = true; len(p.result.Kept) > 0 {
		log.FromContext(ctx).Info("Left in place", "objects", p.result.Kept)
	}
	return nil
}

// removalStep orders a removal. The object that scales goes first, and what pods use goes last.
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

// deleteNext deletes the objects of the first step that isn't over. A step is over once its pods are gone too.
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
}

// prepareRemoval gets the applier ready to remove a ManifestWorkload, and reports whether to go on.
func (p *pass) prepareRemoval(ctx context.Context) (_ bool, err error) {
	if p.ns, err = cached.Get(ctx, p.spoke.Cache, client.ObjectKey{Name: p.namespace()}, &corev1.Namespace{}); err != nil {
		return false, err
	}
	if p.ns != nil && p.ns.DeletionTimestamp != nil {
		// The applier's rights go with the namespace, and so do most of the objects.
		p.result.Done = len(p.state.inventory) == 0
		p.waitForNamespace()
		return false, nil
	}
	if p.ns == nil {
		p.forgetNamespaced(ctx)
	}
	if len(p.state.inventory) == 0 {
		err := p.rebuildInventory(ctx)
		return err == nil, err
	}
	p.state.rebuilt = true
	return p.bind(ctx, p.applier.Bind)
}

func (p *pass) waitForNamespace() {
	if !p.result.Done && p.blockedFor(p.namespace(), deletionReportDelay) {
		p.addProblem(v1alpha1.ProblemRemovalBlocked, "Namespace "+p.namespace()+" is being deleted on the spoke. The removal goes on when it is gone.")
	}
	p.requeueAfter(reportDelay)
}

// forgetNamespaced drops from the inventory what went with the namespace.
func (p *pass) forgetNamespaced(ctx context.Context) {
	for _, ref := range p.state.references() {
		if kind, err := p.spoke.Appliers.Kinds.FindAnyVersion(ctx, protocol.KindOf(ref)); err == nil && !kind.ClusterScoped {
			p.state.drop(&object{ObjectReference: ref})
		}
	}
}

// rebuildInventory rebuilds an inventory that was lost with its AppliedBundle, from the objects that were last
// ordered. An empty one more often means that nothing was ever applied, so a refusal is no obstacle.
func (p *pass) rebuildInventory(ctx context.Context) error {
	if p.state.rebuilt || p.ns == nil || !namespaceAllowed(p.ns, p.spoke.AllowNamespaces) {
		return nil
	}
	objects, err := p.decode()
	if err != nil {
		return err
	}
	for _, target := range p.bundle.Spec.SecretTargets {
		objects = append(objects, &object{ObjectReference: v1alpha1.ObjectReference{APIVersion: "v1", Kind: kindSecret, Name: target.Name}})
	}
	for _, o := range objects {
		if o.kind, err = p.store.kind(ctx, o.gvk()); err == nil {
			err = p.readIfCacheStale(ctx, o)
		}
		if err != nil && !applier.LacksRight(err) && !errors.Is(err, discovery.ErrNotServed) {
			return err
		}
		if o.live != nil && owns(p.bundle.Name, o.live) {
			p.state.record(o)
		}
	}
	p.state.rebuilt = true
	return nil
}
