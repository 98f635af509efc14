package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/applier"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/discovery"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
	"github.com/flotilla-fleet/flotilla/spoke/internal/problems"
)

// manifestSteps reads and writes a ManifestWorkload's objects, as the applier of its namespace.
type manifestSteps struct {
	*pass
	applier *applier.Applier
	// desired is set by prepare.
	desired []*object
	// forbidden has the objects for which the applier lacks a right.
	forbidden []*object
}

func (s *manifestSteps) kind(ctx context.Context, gvk schema.GroupVersionKind) (cache.Kind, error) {
	return s.spoke.Appliers.Kinds.Find(ctx, gvk)
}

func (s *manifestSteps) cached(_ context.Context, o *object) (client.Object, error) {
	live, err := s.applier.Watch(s.bundle.Name, o.kind, o.Name)
	if live == nil {
		return nil, err
	}
	return live, err
}

func (s *manifestSteps) reader() client.Reader { return s.applier.Client }
func (s *manifestSteps) writer() client.Writer { return s.applier.Client }

// stale reads the inventory, and drops the entries of objects that are gone with all their pods. It asks the
// API server about each object that the cache lacks, so it never misses a new object.
func (s *manifestSteps) stale(ctx context.Context, desired []*object) ([]*object, error) {
	var stale []*object
	for _, entry := range slices.Clone(s.state.inventory) {
		if containsObject(desired, entry.ObjectReference) {
			continue
		}
		o := &object{ObjectReference: entry.ObjectReference, isScaleTarget: entry.Divided}
		err := s.lookUp(ctx, o)
		if err == nil && (o.live == nil || o.isScaleTarget && o.kept() && owns(s.bundle.Name, o.live)) {
			o.pods, err = s.runningPods(o)
		}
		switch {
		case o.holdsData() && problems.LacksRight(err):
			// The object is never deleted, so the spoke's owner may revoke its grant.
			o.unreadable, stale = true, append(stale, o)
		case err != nil:
			// Keep the object in the list, so that no later step of a removal starts.
			s.failObject(o, err)
			stale = append(stale, o)
		case o.live != nil && owns(s.bundle.Name, o.live) && inspect.AppliedFields(o.live) != "", len(o.pods) > 0:
			stale = append(stale, o)
		default:
			s.state.drop(o)
		}
	}
	return stale, nil
}

// lookUp fills in the kind and the live version of a stale object.
func (s *manifestSteps) lookUp(ctx context.Context, o *object) (err error) {
	o.kind, err = s.spoke.Appliers.Kinds.FindAnyVersion(ctx, protocol.KindOf(o.ObjectReference))
	if errors.Is(err, discovery.ErrNotServed) {
		// The kind is gone, and so are its objects.
		return nil
	}
	if err != nil {
		return err
	}
	if o.live, err = s.cached(ctx, o); err != nil {
		return err
	}
	return s.readIfCacheStale(ctx, o)
}

// finish explains any missing rights, and saves the inventory.
func (s *manifestSteps) finish(ctx context.Context) error {
	grant := s.state.saved.SuggestedGrant
	if s.waitingFor == "" {
		var err error
		if grant, err = s.explainForbidden(ctx); err != nil {
			return err
		}
	}
	return s.saveStatus(ctx, grant)
}

// saveStatus writes the inventory to the AppliedBundle, if it has changed.
func (s *manifestSteps) saveStatus(ctx context.Context, grant string) error {
	next := (&v1alpha1.AppliedBundleStatus{Inventory: s.state.inventory, SuggestedGrant: grant}).DeepCopy()
	if equality.Semantic.DeepEqual(*next, s.state.saved) {
		return nil
	}
	written := &v1alpha1.AppliedBundle{}
	written.Namespace, written.Name, written.UID = s.bundle.Namespace, s.bundle.Name, s.bundle.UID
	if err := statuswriter.Replace(ctx, s.spoke.GetClient(), written, next); err != nil {
		return fmt.Errorf("recording the inventory: %w", err)
	}
	s.state.saved = *next
	return nil
}
