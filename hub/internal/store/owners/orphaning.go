package owners

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// A deletion with --cascade=orphan adds the finalizer "orphan". The garbage collector then removes the owner
// references of the owner's dependents, and then that finalizer. It may do so before any reconcile sees the finalizer.

// maxOrphaning bounds the deletions that NoteOrphaning remembers.
const maxOrphaning = 4096

// Dependents are the objects that have an owner reference to an owner.
type Dependents interface {
	// Orphaned reports whether the garbage collector has removed those references.
	Orphaned(ctx context.Context, owner client.Object) (bool, error)
	DeleteAll(ctx context.Context, owner client.Object) error
}

// NoteOrphaning is a predicate for the watch of owners, and passes every event. It remembers the finalizer "orphan"
// for an owner that has no dependents to show it later, such as a workload whose revisions were deleted.
func (s *Store) NoteOrphaning() predicate.Predicate {
	return predicate.NewPredicateFuncs(func(obj client.Object) bool {
		if isOrphaning(obj) {
			s.orphaning.Add(obj.GetUID(), struct{}{})
		}
		return true
	})
}

func isOrphaning(obj client.Object) bool {
	return obj.GetDeletionTimestamp() != nil && slices.Contains(obj.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

// orphans reports whether obj was deleted with --cascade=orphan. An owner with no Dependents runs no pod,
// so it has nothing to keep.
func (s *Store) orphans(ctx context.Context, obj client.Object) (bool, error) {
	switch {
	case s.dependents == nil:
		return false, nil
	case isOrphaning(obj) || s.orphaning.Contains(obj.GetUID()):
		return true, nil
	default:
		return s.dependents.Orphaned(ctx, obj)
	}
}
