package bundles

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/finalizers"
)

var crdKind = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

// Finalize deals with the Bundles of an object that is being deleted, and releases it once no live
// cluster has anything left. Orders for silent clusters outlive it.
func (s *Store) Finalize(ctx context.Context, view *View, obj client.Object) (released bool, err error) {
	now := time.Now()
	changes := RemoveAll(view.Bundles, obj.GetDeletionTimestamp().Time, now)
	keep, err := s.keepsPods(ctx, view, obj, changes)
	if err != nil {
		return false, err
	}
	if keep {
		changes = Abandon(view.Bundles, now)
	}
	if err := s.Write(ctx, view, changes); err != nil {
		return false, err
	}
	if err := s.PruneSecrets(ctx, view); err != nil {
		return false, err
	}
	for cluster := range view.Bundles {
		if !keep && view.Fleet.Live(cluster) {
			return false, nil
		}
	}
	return true, finalizers.Remove(ctx, s.client, obj)
}

// keepsPods reports whether obj's deletion is no order to stop its pods.
func (s *Store) keepsPods(ctx context.Context, view *View, obj client.Object, removal Changes) (bool, error) {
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

// Sweep deals with Bundles whose workload is gone. An absence is no order, so their pods stay
// unless their removal was ordered before.
func (s *Store) Sweep(ctx context.Context, view *View) error {
	changes := Abandon(view.Bundles, time.Now())
	if len(changes.Lower)+len(changes.Drop) > 0 {
		workload := &metav1.PartialObjectMetadata{}
		workload.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(view.Ref.Kind))
		// If it exists after all, its event is on the way.
		if err := s.uncached.Get(ctx, client.ObjectKey{Namespace: view.Ref.Namespace, Name: view.Ref.Name}, workload); !apierrors.IsNotFound(err) {
			return err
		}
	}
	if err := s.Write(ctx, view, changes); err != nil {
		return err
	}
	return s.PruneSecrets(ctx, view)
}
