package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// setManifests grants or revokes the spoke's rights for ManifestWorkloads. If the options say neither,
// it applies an existing grant again, so that an upgraded agent has the rights of its release.
func (op *operation) setManifests(ctx context.Context) error {
	if op.Manifests != nil && !*op.Manifests {
		return op.optOut(ctx)
	}
	if op.Manifests == nil {
		if granted, err := op.spoke.grantsManifests(ctx); err != nil || !granted {
			return err
		}
	}
	if _, err := op.spoke.apply(ctx, deploy.Manifests, settings{}); err != nil {
		return err
	}
	progressf(op.Progress, "Applied the rights for ManifestWorkloads")
	return nil
}

func (op *operation) optOut(ctx context.Context) error {
	if err := op.spoke.awaitManifestRemovals(ctx, op.Progress); err != nil {
		return err
	}
	if err := op.spoke.revokeManifests(ctx); err != nil {
		return err
	}
	progressf(op.Progress, "Removed the rights for ManifestWorkloads")
	running, err := op.spoke.manifestWorkloads(ctx, func(b *v1alpha1.AppliedBundle) bool { return !b.Spec.Remove })
	if len(running) > 0 {
		progressf(op.Progress, "Warning: Flotilla can no longer update, repair or remove %s here. No pod is stopped; to hand them back, join again with --manifests", text.List(running))
	}
	return err
}

// grantsManifests reports whether the spoke has both of the opt-in's bindings. Its owner may opt out by deleting either.
func (c cluster) grantsManifests(ctx context.Context) (bool, error) {
	base, err := deploy.Manifests.Objects()
	if err != nil {
		return false, err
	}
	for _, binding := range bindingsIn(base) {
		live, err := c.dynamic.Resource(resourceOf(binding)).Namespace(binding.GetNamespace()).Get(ctx, binding.GetName(), metav1.GetOptions{})
		if err != nil || !hasSubjects(live) {
			return false, client.IgnoreNotFound(err)
		}
	}
	return true, nil
}

// revokeManifests deletes the opt-in first, so that a running agent can't bind an applier again.
func (c cluster) revokeManifests(ctx context.Context) error {
	base, err := deploy.Manifests.Objects()
	if err != nil {
		return err
	}
	if err := c.remove(ctx, base); err != nil {
		return err
	}
	list, err := c.dynamic.Resource(rbacv1.SchemeGroupVersion.WithResource("rolebindings")).List(ctx, metav1.ListOptions{
		LabelSelector: managedByFlotilla, FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, names.ApplierBinding).String(),
	})
	if err != nil {
		return fmt.Errorf("finding the appliers' RoleBindings: %w", err)
	}
	bindings := make([]*unstructured.Unstructured, len(list.Items))
	for i := range list.Items {
		bindings[i] = &list.Items[i]
	}
	return c.delete(ctx, bindings)
}

// awaitManifestRemovals lets the agent finish the removals that it has begun, while it still has the rights.
func (c cluster) awaitManifestRemovals(ctx context.Context, progress io.Writer) error {
	announced := false
	err := awaitNone(ctx, func(ctx context.Context) ([]string, error) {
		left, err := c.manifestWorkloads(ctx, func(b *v1alpha1.AppliedBundle) bool { return b.Spec.Remove && c.hasObjectsToDelete(ctx, b) })
		if len(left) == 0 {
			return nil, err
		}
		granted, err := c.grantsManifests(ctx)
		if err != nil {
			return nil, err
		}
		if !granted || !c.hubHasLease(ctx) && c.diagnose(ctx, agentComponent) != nil {
			progressf(progress, "Warning: no agent can finish removing %s, so some objects remain. They have the label %s", text.List(left), v1alpha1.LabelBundle)
			return nil, nil
		}
		if !announced {
			announced = true
			progressf(progress, "Waiting for the agent to finish removing %s", text.List(left))
		}
		return left, nil
	})
	if _, timedOut := errors.AsType[NotReadyError](err); timedOut {
		return fmt.Errorf("%w to be removed.\nRun this again later. To leave the objects behind instead, first run on the spoke: kubectl delete namespace %s",
			err, names.ApplierNamespace)
	}
	return err
}

// hasObjectsToDelete reads the live objects, since a finished removal's inventory still lists the objects that are kept.
func (c cluster) hasObjectsToDelete(ctx context.Context, b *v1alpha1.AppliedBundle) bool {
	return slices.ContainsFunc(b.Status.Inventory, func(entry v1alpha1.InventoryEntry) bool {
		kind := protocol.KindOf(entry.ObjectReference)
		served, err := read.ServedResource(ctx, c.Discovery(), kind)
		if err != nil || served == nil {
			return err != nil
		}
		namespace := b.Spec.Workload.Namespace
		if !served.Namespaced {
			namespace = ""
		}
		live, err := c.dynamic.Resource(kind.GroupVersion().WithResource(served.Name)).Namespace(namespace).Get(ctx, entry.Name, metav1.GetOptions{})
		if err != nil {
			return !apierrors.IsNotFound(err)
		}
		return !protocol.Kept(kind.GroupKind(), live.GetAnnotations())
	})
}

// manifestWorkloads names the ManifestWorkloads on a spoke whose AppliedBundles match.
func (c cluster) manifestWorkloads(ctx context.Context, match func(*v1alpha1.AppliedBundle) bool) (found []string, err error) {
	list, err := c.dynamic.Resource(v1alpha1.GroupVersion.WithResource("appliedbundles")).Namespace(names.AgentNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	applied, err := decode[v1alpha1.AppliedBundleList](list)
	if err != nil {
		return nil, err
	}
	for i := range applied.Items {
		if b := &applied.Items[i]; protocol.CarriesManifests(&b.Spec.BundleSpec) && match(b) {
			found = append(found, b.Spec.Workload.String())
		}
	}
	return found, nil
}

// manifestRights returns the opt-in's objects for an invitation. Applying manifests can't delete an object, so an
// invitation revokes the rights with bindings that have no subjects.
func manifestRights(granted *bool) ([]*unstructured.Unstructured, error) {
	if granted == nil {
		return nil, nil
	}
	base, err := deploy.Manifests.Objects()
	if !*granted {
		for _, binding := range bindingsIn(base) {
			binding.Object["subjects"] = []any{}
		}
	}
	return base, err
}

func bindingsIn(objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	return ofKind(objects, "RoleBinding", "ClusterRoleBinding")
}

func hasSubjects(binding *unstructured.Unstructured) bool {
	subjects, _, _ := unstructured.NestedSlice(binding.Object, "subjects")
	return len(subjects) > 0
}
