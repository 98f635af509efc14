package owners

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/finalizers"
)

var crdKind = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

// finalize removes the Bundles of an owner that is being deleted. It releases the finalizer once no live
// cluster has a Bundle left. Removals on Silent clusters stay pending after the owner is gone.
func (s *Store) finalize(ctx context.Context, owner *Owner) (released bool, err error) {
	view, obj, now := owner.View, owner.object, s.clock.Now()
	changes := bundles.RemoveAll(view.Bundles, obj.GetDeletionTimestamp().Time, now)
	orphans, err := s.orphans(ctx, obj)
	if err != nil {
		return false, err
	}
	keep := orphans
	if !keep {
		if keep, err = s.keepsPods(ctx, view, obj, changes); err != nil {
			return false, err
		}
	}
	if keep {
		changes = bundles.Abandon(view.Bundles, now)
	}
	if done, err := s.bundles.WriteBatch(ctx, view, changes); !done {
		return false, err
	}
	if err := s.bundles.PruneSecrets(ctx, view); err != nil {
		return false, err
	}
	// Write has taken the Bundles that it deleted out of the view.
	for cluster := range view.Bundles {
		if !keep && view.Fleet.Live(cluster) {
			return false, nil
		}
	}
	if orphans {
		// The dependents go after the Bundles, because a hub that restarts in between needs them as evidence.
		if err := s.dependents.DeleteAll(ctx, obj); err != nil {
			return false, err
		}
	}
	err = finalizers.Remove(ctx, s.client, obj)
	return err == nil, err
}

// keepsPods reports whether obj's pods must keep running after its deletion.
func (s *Store) keepsPods(ctx context.Context, view *bundles.View, obj client.Object, removal bundles.Changes) (bool, error) {
	if strings.EqualFold(obj.GetAnnotations()[v1alpha1.AnnotationOnDelete], v1alpha1.OnDeleteKeep) {
		return true, nil
	}
	if len(removal.Lower) == 0 {
		return false, nil
	}
	// Deleting a CRD deletes its objects, and uninstalling Flotilla must stop no pod.
	mapping, err := s.client.RESTMapper().RESTMapping(v1alpha1.GroupVersion.WithKind(view.Ref.Kind).GroupKind())
	if err != nil {
		return false, err
	}
	crd := &metav1.PartialObjectMetadata{}
	crd.SetGroupVersionKind(crdKind)
	err = s.uncached.Get(ctx, client.ObjectKey{Name: mapping.Resource.GroupResource().String()}, crd)
	if client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("checking that the CRD isn't being deleted: %w", err)
	}
	return err != nil || crd.DeletionTimestamp != nil, nil
}

// sweep deletes the Bundles of an owner that is gone. A missing owner never stops a pod, so the pods stay
// as orphans, unless their removal had already begun.
func (s *Store) sweep(ctx context.Context, view *bundles.View) error {
	changes := bundles.Abandon(view.Bundles, s.clock.Now())
	if len(changes.Lower)+len(changes.Delete) > 0 {
		workload := &metav1.PartialObjectMetadata{}
		workload.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(view.Ref.Kind))
		// If the owner exists after all, its watch event will trigger another reconcile.
		if err := s.uncached.Get(ctx, client.ObjectKey{Namespace: view.Ref.Namespace, Name: view.Ref.Name}, workload); !apierrors.IsNotFound(err) {
			return err
		}
	}
	if done, err := s.bundles.WriteBatch(ctx, view, changes); !done {
		return err
	}
	return s.bundles.PruneSecrets(ctx, view)
}
