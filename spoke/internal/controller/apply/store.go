package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/applier"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/discovery"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// store is how a pass reaches a Bundle's objects. The steps of a pass are the same for every kind of
// workload, and only the identity and the way to find earlier objects differ.
type store interface {
	// kind looks up a kind, or returns discovery.ErrNotServed.
	kind(ctx context.Context, gvk schema.GroupVersionKind) (cache.Kind, error)
	// cached returns nil for an object that the cache lacks.
	cached(ctx context.Context, o *object) (client.Object, error)
	// reader has no cache.
	reader() client.Reader
	writer() client.Writer
	// stale returns the Bundle's objects other than the ordered ones. With fresh, it trusts no cache.
	stale(ctx context.Context, desired []*object, fresh bool) ([]*object, error)
}

// renderedStore reaches the objects that Flotilla renders, with the agent's own rights. Their labels
// are the inventory, so a crash can't lose track of one.
type renderedStore struct{ *pass }

func (s renderedStore) kind(_ context.Context, gvk schema.GroupVersionKind) (cache.Kind, error) {
	if i := slices.IndexFunc(s.kinds, func(k cache.Kind) bool { return k.GroupVersionKind == gvk }); i >= 0 {
		return s.kinds[i], nil
	}
	return cache.Kind{}, discovery.ErrNotServed
}

func (s renderedStore) cached(ctx context.Context, o *object) (client.Object, error) {
	return cached.Get(ctx, s.spoke.Cache, o.key(s.namespace()), o.kind.New())
}

func (s renderedStore) reader() client.Reader { return s.spoke.GetAPIReader() }
func (s renderedStore) writer() client.Writer { return s.spoke.GetClient() }

func (s renderedStore) stale(ctx context.Context, desired []*object, fresh bool) ([]*object, error) {
	var stale []*object
	for _, kind := range s.kinds {
		labelled, err := s.spoke.ListLabelled(ctx, kind, s.namespace(), s.bundle.Name)
		if cache.IsWatchError(err) && !s.mayHave(kind) {
			continue
		}
		if fresh || cache.IsWatchError(err) {
			labelled, err = cache.List(ctx, s.reader(), kind, client.InNamespace(s.namespace()), client.MatchingLabels{v1alpha1.LabelBundle: s.bundle.Name})
		}
		if err != nil {
			return nil, fmt.Errorf("listing each %s: %w", kind.Kind, err)
		}
		for _, live := range labelled {
			apiVersion, _ := kind.ToAPIVersionAndKind()
			o := &object{ObjectReference: v1alpha1.ObjectReference{APIVersion: apiVersion, Kind: kind.Kind, Name: live.GetName()}, kind: kind, live: live}
			o.isScaleTarget = kind.Group != ""
			// Someone's copy of an object carries the label too, and is left alone.
			if inspect.AppliedFields(live) != "" && !containsObject(desired, o.ObjectReference) {
				stale = append(stale, o)
			}
		}
	}
	return stale, nil
}

// mayHave reports whether a removal has to look at a kind that can't be watched. Pruning waits for the watch.
func (s renderedStore) mayHave(kind cache.Kind) bool {
	target := s.bundle.Spec.ScaleTarget
	return s.bundle.Spec.Remove && (kind.Group == "" || target == nil || target.Kind == kind.Kind)
}

// manifestStore reaches a ManifestWorkload's objects, as the applier of its namespace.
type manifestStore struct{ *pass }

func (s manifestStore) kind(ctx context.Context, gvk schema.GroupVersionKind) (cache.Kind, error) {
	return s.spoke.Appliers.Kinds.Find(ctx, gvk)
}

func (s manifestStore) cached(_ context.Context, o *object) (client.Object, error) {
	live, err := s.applier.Watch(s.bundle.Name, o.kind, o.Name)
	if live == nil {
		return nil, err
	}
	return live, err
}

func (s manifestStore) reader() client.Reader { return s.applier.Client }
func (s manifestStore) writer() client.Writer { return s.applier.Client }

// stale goes by the inventory, and drops the entries of objects that are gone with all their pods.
// It asks the API server about any that the cache lacks, so it is always fresh.
func (s manifestStore) stale(ctx context.Context, desired []*object, _ bool) ([]*object, error) {
	var stale []*object
	for _, entry := range slices.Clone(s.state.inventory) {
		if containsObject(desired, entry.ObjectReference) {
			continue
		}
		o := &object{ObjectReference: entry.ObjectReference, isScaleTarget: entry.Divided}
		err := s.lookUp(ctx, o)
		if err == nil && (o.live == nil || o.isScaleTarget && o.kept() && owns(s.bundle.Name, o.live)) {
			o.pods, err = s.runningPods(ctx, o)
		}
		switch {
		case o.holdsData() && applier.LacksRight(err):
			// It is never deleted, so its grant may go.
			o.unreadable, stale = true, append(stale, o)
		case err != nil:
			// It stays listed, so that no later stage of a removal starts.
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

// lookUp fills in the kind and the live version of an object that is no longer ordered.
func (s manifestStore) lookUp(ctx context.Context, o *object) (err error) {
	o.kind, err = s.spoke.Appliers.Kinds.FindAnyVersion(ctx, protocol.KindOf(o.ObjectReference))
	if errors.Is(err, discovery.ErrNotServed) {
		// Its objects went with the kind.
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

func containsObject(objects []*object, ref v1alpha1.ObjectReference) bool {
	return slices.ContainsFunc(objects, func(o *object) bool { return protocol.SameObject(o.ObjectReference, ref) })
}
