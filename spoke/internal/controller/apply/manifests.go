package apply

import (
	"context"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/outcome"
	"github.com/flotilla-fleet/flotilla/spoke/internal/problems"
)

// bind calls Applier.Bind or Applier.Rebind, and reports whether the applier is the admin of the namespace.
func (s *manifestSteps) bind(ctx context.Context, bind func(context.Context, client.Client, types.UID) (bool, error)) (bool, error) {
	if s.ns == nil {
		// Only cluster-scoped objects can be left.
		return true, nil
	}
	bound, err := bind(ctx, s.spoke.GetClient(), s.ns.UID)
	if problems.LacksRight(err) {
		s.addProblem(v1alpha1.ProblemForbidden, "The spoke doesn't let the agent act as "+names.Applier(s.namespace())+
			". Its owner opts in with kubectl flotilla join --manifests.")
		s.requeueAfter(pollInterval)
		return false, nil
	}
	if !bound && err == nil {
		s.waitFor("RoleBinding " + names.ApplierBinding + " to take effect")
	}
	return bound, err
}

// prepare checks Pod Security, stops the watches that are no longer needed, and binds the applier.
func (s *manifestSteps) prepare(ctx context.Context, objects []*object) (bool, error) {
	s.desired = objects
	if i := slices.IndexFunc(objects, couldMakeUnseenPods); i >= 0 && !s.bundle.Spec.Privileged && !enforcesBaseline(s.ns.Labels) {
		s.addProblem(v1alpha1.ProblemPodSecurityNotEnforced, fmt.Sprintf("%s could lead to pods that the hub never sees, so namespace %s must enforce Pod Security. "+
			"Run on the spoke: kubectl label --overwrite namespace %[2]s %s=baseline", objects[i], s.namespace(), psa.EnforceLevelLabel))
		return false, nil
	}
	refs := s.state.references()
	for _, o := range objects {
		refs = append(refs, o.ObjectReference)
	}
	s.applier.Retain(s.bundle.Name, refs)
	return s.bind(ctx, s.applier.Bind)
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
func (s *manifestSteps) preflight(ctx context.Context, objects []*object) ([]*object, error) {
	if s.waitingFor != "" {
		return nil, nil
	}
	for _, o := range objects {
		// Record the objects that already exist, even if the dry run fails.
		if o.live != nil && owns(s.bundle.Name, o.live) {
			s.state.record(o)
		} else if entry := s.state.entry(o.ObjectReference); o.live != nil && !o.adopt && entry != nil && entry.Run == nil && s.state.object(o).version == "" {
			// Someone else has created what was only about to be written. Its pods aren't the workload's.
			s.state.drop(o)
		}
		if o.err == nil && o.groupKind() == kindJob {
			s.planJob(o)
		}
		keepClaimSize(o)
		keepReplicas(o)
	}
	first := s.dryRun(ctx, objects)
	if anyFailed(objects) {
		return nil, s.repairUnchanged(ctx, objects)
	}
	// In each stage, create before updating. If a quota rejects a new object, the existing objects are then still unchanged.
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
	for _, o := range objects {
		// Recording those that must wait saves the next pass a write.
		if len(first) == 0 || slices.Contains(first, o) || o.live == nil && !o.kind.ClusterScoped && !o.kind.Empty() {
			s.state.record(o)
		}
	}
	if len(first) > 0 {
		objects, s.again = first, true
		s.waitFor("the objects that others depend on")
	}
	return objects, s.saveStatus(ctx, "")
}

// repairUnchanged keeps repairing and scaling the objects that a rejected spec doesn't change.
func (s *manifestSteps) repairUnchanged(ctx context.Context, objects []*object) error {
	for _, o := range objects {
		if o.err != nil || o.adopt || o.cleanedUp || o.kind.Empty() || s.waitingFor != "" {
			continue
		}
		if s.state.object(o).hash == o.hash && o.live == nil || o.live != nil && o.live.GetAnnotations()[hashAnnotation] == o.hash {
			if err := s.applyObject(ctx, o); err != nil {
				return s.writeFailed(o, err)
			}
		}
	}
	// The rest of the spec isn't applied, so the scale target's pods don't count as updated.
	s.result.ScaleTarget = outcome.ScaleTarget{}
	return nil
}

// trackHealth adds an applied object to those whose health is reported.
func (s *manifestSteps) trackHealth(ctx context.Context, o *object) error {
	manifest := outcome.Manifest{ObjectReference: o.ObjectReference}
	if o.live != nil {
		manifest.UID, manifest.Generation = o.live.GetUID(), o.live.GetGeneration()
	}
	switch live, _ := o.live.(*unstructured.Unstructured); o.groupKind() {
	case kindJob:
		manifest.Failure = s.recordJobRun(o)
	case kindClaim:
		class, _, _ := unstructured.NestedString(live.Object, "spec", "storageClassName")
		if phase, _, _ := unstructured.NestedString(live.Object, "status", "phase"); phase == "Bound" {
			break
		}
		if class != "" {
			var err error
			if manifest.BindsLazily, err = s.bindsLazily(ctx, class); err != nil {
				return fmt.Errorf("reading the storage class of %s: %w", o, err)
			}
		}
		if !manifest.BindsLazily {
			// The class may yet be created.
			s.requeueAfter(pollInterval)
		}
	}
	s.result.Manifests = append(s.result.Manifests, manifest)
	return nil
}

// bindsLazily reports whether a storage class gives a claim its volume only once a pod uses the claim.
func (s *manifestSteps) bindsLazily(ctx context.Context, name string) (bool, error) {
	var class storagev1.StorageClass
	err := s.spoke.GetJSON(ctx, "/apis/storage.k8s.io/v1/storageclasses/"+name, &class)
	return ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer, client.IgnoreNotFound(err)
}
