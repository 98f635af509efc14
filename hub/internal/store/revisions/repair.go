package revisions

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
)

// repair restores the labels and the owner reference of each revision that has lost some. It replaces those
// items of the slice, and changes nothing that they share with a cache.
func (s *Store) repair(ctx context.Context, o owner, revisions []appsv1.ControllerRevision) error {
	for i := range revisions {
		if !o.damaged(&revisions[i]) {
			continue
		}
		r := revisions[i].DeepCopy()
		if o.released(r) {
			if err := s.checkNotDeleted(ctx, o); err != nil {
				return err
			}
		}
		o.mark(&r.ObjectMeta)
		// An API server refuses any patch of a revision that release 1 stored. See revision.Content.MarshalSorted.
		if err := s.client.Update(ctx, r); err != nil {
			return fmt.Errorf("restoring the labels and owner of ControllerRevision %s: %w", revisions[i].Name, err)
		}
		log.FromContext(ctx).Info("Restored labels and owner", "controllerRevision", r.Name)
		s.writes.RecordWrite(o.uid, r)
		revisions[i] = *r
	}
	return nil
}

// checkNotDeleted asks the API server, because the cache may not show the deletion for which the garbage collector
// has released a revision. Adopting that revision again would erase the evidence that Orphaned needs.
func (s *Store) checkNotDeleted(ctx context.Context, o owner) error {
	workload := &metav1.PartialObjectMetadata{}
	workload.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(o.Kind))
	err := s.uncached.Get(ctx, client.ObjectKey{Namespace: o.Namespace, Name: o.Name}, workload)
	if client.IgnoreNotFound(err) == nil && (workload.UID != o.uid || workload.DeletionTimestamp != nil) {
		return expectations.ErrCacheStale
	}
	return err
}

// repairUncached also repairs the revisions that the cache lacks, because they have lost the label that it selects.
func (s *Store) repairUncached(ctx context.Context, o owner) error {
	all, err := s.listMetadata(ctx, o)
	if err != nil {
		return err
	}
	for i := range all {
		if !o.damaged(&all[i]) {
			continue
		}
		// The hub may list revisions, but not get them.
		whole, err := list(ctx, s.uncached, o, client.MatchingFields{"metadata.name": all[i].Name})
		if err != nil {
			return err
		}
		if err := s.repair(ctx, o, whole); err != nil {
			return err
		}
	}
	return nil
}

// listMetadata lists the ControllerRevisions in a workload's namespace, uncached.
func (s *Store) listMetadata(ctx context.Context, o owner, opts ...client.ListOption) ([]metav1.PartialObjectMetadata, error) {
	var all metav1.PartialObjectMetadataList
	all.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("ControllerRevisionList"))
	if err := s.uncached.List(ctx, &all, append(opts, client.InNamespace(o.Namespace))...); err != nil {
		return nil, fmt.Errorf("listing ControllerRevisions: %w", err)
	}
	return all.Items, nil
}
