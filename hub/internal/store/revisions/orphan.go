package revisions

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Orphaned reports whether the garbage collector has released a deleted workload's revisions, as it does for
// --cascade=orphan. It releases them before it removes the finalizer "orphan", so an uncached read misses neither.
func (s *Store) Orphaned(ctx context.Context, workload client.Object) (bool, error) {
	o, err := s.ownerOf(workload)
	if err != nil {
		return false, err
	}
	all, err := s.listMetadata(ctx, o, client.MatchingLabels{v1alpha1.LabelName: o.Name})
	return slices.ContainsFunc(all, func(r metav1.PartialObjectMetadata) bool { return o.released(&r) }), err
}

// DeleteAll deletes the revisions of a workload that was deleted with --cascade=orphan. Nothing would ever use
// or delete a released revision. And the garbage collector can't release one that release 1 stored, so it would wait for ever.
func (s *Store) DeleteAll(ctx context.Context, workload client.Object) error {
	o, err := s.ownerOf(workload)
	if err != nil {
		return err
	}
	all, err := s.listMetadata(ctx, o)
	if err != nil {
		return err
	}
	for i := range all {
		if r := &all[i]; o.made(r) || metav1.IsControlledBy(r, workload) {
			if err := s.delete(ctx, r); err != nil {
				return err
			}
		}
	}
	return nil
}
