package apply

import (
	"context"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/internal/applier"
	"github.com/flotilla-fleet/flotilla/spoke/internal/outcome"
)

// impersonate switches the pass to the applier of its namespace.
func (p *pass) impersonate() (err error) {
	p.applier, err = p.spoke.Appliers.For(p.bundle.Name, p.namespace())
	p.store = manifestStore{p}
	p.state.load(p.bundle)
	return err
}

// bind reports whether the applier is the admin of the namespace, by Applier.Bind or Applier.Rebind.
func (p *pass) bind(ctx context.Context, bind func(context.Context, client.Client, types.UID) (bool, error)) (bool, error) {
	if p.ns == nil {
		// Only cluster-scoped objects can be left.
		return true, nil
	}
	bound, err := bind(ctx, p.spoke.GetClient(), p.ns.UID)
	if applier.LacksRight(err) {
		p.addProblem(v1alpha1.ProblemForbidden, "The spoke doesn't let the agent act as "+names.Applier(p.namespace())+
			". Its owner opts in with kubectl flotilla join --manifests.")
		p.requeueAfter(pollInterval)
		return false, nil
	}
	if !bound && err == nil {
		p.waitFor("RoleBinding " + names.ApplierBinding + " to take effect")
	}
	return bound, err
}

// prepareManifests does what a ManifestWorkload needs before its objects are read, and reports whether to go on.
func (p *pass) prepareManifests(ctx context.Context, objects []*object) (bool, error) {
	if i := slices.IndexFunc(objects, couldMakeUnseenPods); i >= 0 && !p.bundle.Spec.Privileged && !enforcesBaseline(p.ns.Labels) {
		p.addProblem(v1alpha1.ProblemPodSecurityNotEnforced, fmt.Sprintf("%s could lead to pods that the hub never sees, so namespace %s must enforce Pod Security. "+
			"Run on the spoke: kubectl label --overwrite namespace %[2]s %s=baseline", objects[i], p.namespace(), psa.EnforceLevelLabel))
		return false, nil
	}
	refs := p.state.references()
	for _, o := range objects {
		refs = append(refs, o.ObjectReference)
	}
	p.applier.Retain(p.bundle.Name, refs)
	return p.bind(ctx, p.applier.Bind)
}

func enforcesBaseline(labels map[string]string) bool {
	level := psa.Level(labels[psa.EnforceLevelLabel])
	return level == psa.LevelBaseline || level == psa.LevelRestricted
}

// couldMakeUnseenPods is true for a role, a binding, anything that changes pods on admission, and any kind that isn't built in.
func couldMakeUnseenPods(o *object) bool {
	return o.gvk().Group == rbacv1.GroupName || o.configuresAdmission() || !scheme.Scheme.Recognizes(o.gvk())
}

// preflight dry-runs a ManifestWorkload's changes, and records what is about to be written. It returns
// the objects that may be written now, which are all of them unless some have to wait for others.
func (p *pass) preflight(ctx context.Context, objects []*object) ([]*object, error) {
	if p.waitingFor != "" {
		return nil, nil
	}
	for _, o := range objects {
		// Whatever else fails, these exist.
		if o.live != nil && owns(p.bundle.Name, o.live) {
			p.state.record(o)
		}
		if o.err == nil && o.groupKind() == kindJob {
			p.planJob(o)
		}
		keepClaimSize(o)
		keepReplicas(o)
	}
	first := p.dryRun(ctx, objects)
	if anyFailed(objects) {
		return nil, p.repairUnchanged(ctx, objects)
	}
	// What a quota may yet refuse goes first in each stage, before any object that exists has changed.
	objects = slices.Clone(objects)
	slices.SortStableFunc(objects, func(a, b *object) int {
		if a.stage() != b.stage() || (a.live == nil) == (b.live == nil) {
			return int(a.stage() - b.stage())
		}
		if a.live == nil {
			return -1
		}
		return 1
	})
	if len(first) > 0 {
		objects = first
		p.waitFor("the objects that others depend on")
	}
	for _, o := range objects {
		p.state.record(o)
	}
	return objects, p.saveStatus(ctx, "")
}

// repairUnchanged goes on repairing and scaling the objects that a refused order doesn't change.
func (p *pass) repairUnchanged(ctx context.Context, objects []*object) error {
	for _, o := range objects {
		if o.err != nil || o.adopt || o.cleanedUp || o.kind.Empty() || p.waitingFor != "" {
			continue
		}
		if p.state.object(o).hash == o.hash && o.live == nil || o.live != nil && o.live.GetAnnotations()[hashAnnotation] == o.hash {
			if err := p.applyObject(ctx, o); err != nil {
				return p.writeFailed(o, err)
			}
		}
	}
	// Its pods may lack the rest of the order, so they don't count as updated.
	p.result.ScaleTarget = outcome.ScaleTarget{}
	return nil
}

// recordManifest adds an applied object to those whose health is reported.
func (p *pass) recordManifest(ctx context.Context, o *object) error {
	manifest := outcome.Manifest{ObjectReference: o.ObjectReference}
	if o.live != nil {
		manifest.UID, manifest.Generation = o.live.GetUID(), o.live.GetGeneration()
	}
	switch live, _ := o.live.(*unstructured.Unstructured); o.groupKind() {
	case kindJob:
		manifest.Failure = p.recordJobRun(o)
	case kindClaim:
		class, _, _ := unstructured.NestedString(live.Object, "spec", "storageClassName")
		if phase, _, _ := unstructured.NestedString(live.Object, "status", "phase"); phase == "Bound" {
			break
		}
		if class != "" {
			var err error
			if manifest.BindsLazily, err = p.bindsLazily(ctx, class); err != nil {
				return fmt.Errorf("reading the storage class of %s: %w", o, err)
			}
		}
		if !manifest.BindsLazily {
			// The class may yet be created.
			p.requeueAfter(pollInterval)
		}
	}
	p.result.Manifests = append(p.result.Manifests, manifest)
	return nil
}

// finishManifests ends a pass over a ManifestWorkload.
func (p *pass) finishManifests(ctx context.Context) error {
	grant := p.state.saved.SuggestedGrant
	if p.waitingFor == "" {
		var err error
		if grant, err = p.explainForbidden(ctx); err != nil {
			return err
		}
	}
	return p.saveStatus(ctx, grant)
}

// saveStatus writes the inventory to the AppliedBundle, if it has changed.
func (p *pass) saveStatus(ctx context.Context, grant string) error {
	next := (&v1alpha1.AppliedBundleStatus{Inventory: p.state.inventory, SuggestedGrant: grant}).DeepCopy()
	if equality.Semantic.DeepEqual(*next, p.state.saved) {
		return nil
	}
	written := &v1alpha1.AppliedBundle{}
	written.Namespace, written.Name, written.UID = p.bundle.Namespace, p.bundle.Name, p.bundle.UID
	if err := statuswriter.Replace(ctx, p.spoke.GetClient(), written, next); err != nil {
		return fmt.Errorf("recording the inventory: %w", err)
	}
	p.state.saved = *next
	return nil
}

// bindsLazily reports whether a storage class gives a claim its volume only once a pod uses the claim.
func (p *pass) bindsLazily(ctx context.Context, name string) (bool, error) {
	var class storagev1.StorageClass
	err := p.spoke.GetJSON(ctx, "/apis/storage.k8s.io/v1/storageclasses/"+name, &class)
	return ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer, client.IgnoreNotFound(err)
}
