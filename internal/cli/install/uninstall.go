package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

const managedByFlotilla = v1alpha1.LabelManagedBy + "=" + v1alpha1.ManagedBy

// Uninstall removes the hub and every object of Flotilla's kinds from its cluster, and stops no pod of a workload.
// It returns the spokes that had credentials. Their agents stay.
func Uninstall(ctx context.Context, hub *rest.Config, progress io.Writer) (spokes []string, err error) {
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	c, err := connect(hub)
	if err != nil {
		return nil, err
	}
	base, err := deploy.Hub.Objects()
	if err != nil {
		return nil, err
	}

	// Without its binding, a hub that is slow to stop can do nothing more.
	progressf(progress, "Stopping the hub at %s", hub.Host)
	if err := c.remove(ctx, ofKind(base, "Deployment", "ClusterRoleBinding")); err != nil {
		return nil, err
	}
	rbac, spokes, err := c.agentRBAC(ctx)
	if err != nil {
		return nil, fmt.Errorf("finding the agents' credentials: %w", err)
	}
	progressf(progress, "Revoking the agents' credentials")
	if err := c.delete(ctx, exceptKind(rbac, "ClusterRole")); err != nil {
		return nil, err
	}
	progressf(progress, "Deleting the CRDs")
	if err := c.removeCRDs(ctx, ofKind(base, "CustomResourceDefinition")); err != nil {
		return nil, fmt.Errorf("deleting the CRDs: %w", err)
	}
	if err := c.deleteRevisions(ctx); err != nil {
		return nil, fmt.Errorf("deleting the workloads' revisions: %w", err)
	}
	progressf(progress, "Deleting the namespaces and roles")
	return spokes, c.removeRolesLast(ctx, slices.Concat(base, rbac), progress)
}

// UninstallAgent removes the agent from a spoke, and stops no pod of a workload.
func UninstallAgent(ctx context.Context, spoke *rest.Config, progress io.Writer) error {
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	c, err := connect(spoke)
	if err != nil {
		return err
	}
	base, err := deploy.Spoke.Objects()
	if err != nil {
		return err
	}
	push, err := deploy.Push.Objects()
	if err != nil {
		return err
	}
	if err := c.awaitManifestRemovals(ctx, progress); err != nil {
		return err
	}
	progressf(progress, "Removing the agent from %s", spoke.Host)
	// Both steps below wait for a namespace's deletion. Start this deletion now, so that the waits overlap.
	agent := slices.Concat(base, push)
	if err := c.delete(ctx, exceptKind(agent, "ClusterRole")); err != nil {
		return err
	}
	if err := errors.Join(c.setLogs(ctx, new(false)), c.revokeManifests(ctx)); err != nil {
		return err
	}
	return c.removeRolesLast(ctx, agent, progress)
}

// agentRBAC lists the namespaces, roles and bindings that the hub created for its clusters, and names those clusters.
func (c cluster) agentRBAC(ctx context.Context) (rbac []*unstructured.Unstructured, spokes []string, err error) {
	for _, resource := range []schema.GroupVersionResource{
		corev1.SchemeGroupVersion.WithResource("namespaces"),
		rbacv1.SchemeGroupVersion.WithResource("clusterroles"),
		rbacv1.SchemeGroupVersion.WithResource("clusterrolebindings"),
	} {
		list, err := c.dynamic.Resource(resource).List(ctx, metav1.ListOptions{LabelSelector: managedByFlotilla + "," + v1alpha1.LabelCluster})
		if err != nil {
			return nil, nil, err
		}
		for i := range list.Items {
			o := &list.Items[i]
			if spoke := o.GetLabels()[v1alpha1.LabelCluster]; o.GetName() == names.ClusterNamespace(spoke) {
				rbac, spokes = append(rbac, o), append(spokes, spoke)
			}
		}
	}
	slices.Sort(spokes)
	return rbac, slices.Compact(spokes), nil
}

// removeCRDs removes finalizers only once the CRDs are terminating. A hub that runs outside the cluster hasn't
// been stopped. By then it can't add the finalizers again, or mistake these deletions for requests to remove
// workloads.
func (c cluster) removeCRDs(ctx context.Context, definitions []*unstructured.Unstructured) error {
	if err := c.delete(ctx, definitions); err != nil {
		return err
	}
	touched := time.Now()
	return awaitNone(ctx, func(ctx context.Context) ([]string, error) {
		if time.Since(touched) > 5*time.Second {
			touched = time.Now()
			if err := c.touch(ctx, definitions, touched); err != nil {
				return nil, err
			}
		}
		var foreign []string
		for _, definition := range definitions {
			finalizers, err := c.removeFinalizers(ctx, v1alpha1.GroupVersion.WithResource(schema.ParseGroupResource(definition.GetName()).Resource))
			if err != nil {
				return nil, err
			}
			foreign = append(foreign, finalizers...)
		}
		left, err := c.existing(ctx, definitions)
		return append(foreign, left...), err
	})
}

// touch annotates the CRDs that still exist. After a conflict or a failure, the API server may wait five minutes
// to retry a CRD's cleanup. Any change to the CRD makes it retry at once.
func (c cluster) touch(ctx context.Context, definitions []*unstructured.Unstructured, now time.Time) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"flotilla.dev/uninstalling":%q}}}`, now.UTC().Format(time.RFC3339))
	for _, definition := range definitions {
		_, err := c.dynamic.Resource(resourceOf(definition)).Patch(ctx, definition.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// removeFinalizers strips Flotilla's finalizer from every object of a kind, and names the other finalizers.
func (c cluster) removeFinalizers(ctx context.Context, resource schema.GroupVersionResource) (foreign []string, err error) {
	list, err := c.dynamic.Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	for i := range list.Items {
		o := &list.Items[i]
		others := slices.DeleteFunc(o.GetFinalizers(), func(f string) bool { return f == v1alpha1.Finalizer })
		for _, other := range others {
			foreign = append(foreign, fmt.Sprintf("the finalizer %s on %s %s", other, o.GetKind(), client.ObjectKeyFromObject(o)))
		}
		if len(others) == len(o.GetFinalizers()) {
			continue
		}
		kept, err := json.Marshal(others)
		if err != nil {
			return nil, err
		}
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"finalizers":%s}}`, o.GetResourceVersion(), kept)
		_, err = c.dynamic.Resource(resource).Namespace(o.GetNamespace()).Patch(ctx, o.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return nil, err
		}
	}
	return foreign, nil
}

// deleteRevisions deletes the ControllerRevisions, which the garbage collector can't do once their owners' CRDs are gone.
func (c cluster) deleteRevisions(ctx context.Context) error {
	list, err := c.AppsV1().ControllerRevisions(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: managedByFlotilla})
	if err != nil {
		return err
	}
	for i := range list.Items {
		revision := &list.Items[i]
		// Where the hub's cluster is also a spoke, a StatefulSet's revisions may have the label too.
		if owner := metav1.GetControllerOf(revision); owner == nil || owner.APIVersion != v1alpha1.GroupVersion.String() {
			continue
		}
		if err := c.AppsV1().ControllerRevisions(revision.Namespace).Delete(ctx, revision.Name, metav1.DeleteOptions{}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
