package connection

import (
	"context"
	"maps"
	"reflect"

	toolscache "k8s.io/client-go/tools/cache"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/applier"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/outcome"
)

// Trigger calls wake for the Bundles that an event concerns, until ctx ends.
type Trigger func(ctx context.Context, wake func(bundle string)) error

// On is a Trigger on a cached kind. With ignore, it skips the updates for which that is true.
// Of what can change in an object, bundles may go only by its labels.
func (c *connection) On(kind client.Object, bundles func(context.Context, client.Object) []string, ignore func(before, after client.Object) bool) Trigger {
	return func(ctx context.Context, wake func(string)) error {
		notify := func(in any) {
			if gone, ok := in.(toolscache.DeletedFinalStateUnknown); ok {
				in = gone.Obj
			}
			if obj, ok := in.(client.Object); ok {
				for _, bundle := range bundles(ctx, obj) {
					wake(bundle)
				}
			}
		}
		return c.handle(ctx, kind, toolscache.ResourceEventHandlerFuncs{AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(old, updated any) {
			before, _ := old.(client.Object)
			after, _ := updated.(client.Object)
			if ignore != nil && ignore(before, after) {
				return
			}
			if !maps.Equal(before.GetLabels(), after.GetLabels()) {
				notify(old)
			}
			notify(updated)
		}})
	}
}

// Unchanged is an ignore for a kind that is trimmed: it skips the updates of all that the cache drops.
func Unchanged[T any, P interface {
	*T
	client.Object
}](before, after client.Object) bool {
	was, ok := before.(P)
	if !ok {
		return false
	}
	renumbered := P(new(*was))
	renumbered.SetResourceVersion(after.GetResourceVersion())
	return reflect.DeepEqual(renumbered, after)
}

// Itself maps a Bundle or an AppliedBundle to its own name.
func Itself(_ context.Context, obj client.Object) []string { return []string{obj.GetName()} }

// Owner maps an object to the Bundle that it is labelled with.
func Owner(_ context.Context, obj client.Object) []string {
	if bundle := cache.BundleOf(obj); bundle != "" {
		return []string{bundle}
	}
	return nil
}

// OnOutcome is a Trigger on a board's news.
func OnOutcome(board *outcome.Store) Trigger {
	return func(ctx context.Context, wake func(string)) error {
		board.Listen(ctx, wake)
		return nil
	}
}

// OnWatchHealth is a Trigger for every Bundle when an optional watch fails or recovers.
func (s *Spoke) OnWatchHealth() Trigger {
	return func(ctx context.Context, wake func(string)) error {
		s.guard.changed.Listen(ctx, func(struct{}) {
			var orders v1alpha1.AppliedBundleList
			// It fails only as the connection ends.
			_ = s.Cache.List(ctx, &orders, client.UnsafeDisableDeepCopy)
			for i := range orders.Items {
				wake(orders.Items[i].Name)
			}
		})
		return nil
	}
}

// OnCarried is a Trigger on the objects of ManifestWorkloads, with or without the changes of their status.
func (s *Spoke) OnCarried(status bool) Trigger {
	return func(ctx context.Context, wake func(string)) error {
		s.Appliers.Changes.Listen(ctx, func(change applier.Change) {
			if status || !change.StatusOnly {
				wake(change.Bundle)
			}
		})
		return nil
	}
}

// Changes signals after any change to a cached kind, until ctx ends.
func (c *connection) Changes(ctx context.Context, kind client.Object) (<-chan struct{}, error) {
	changed := make(chan struct{}, 1)
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	return changed, c.handle(ctx, kind, toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { signal() }, UpdateFunc: func(_, _ any) { signal() }, DeleteFunc: func(any) { signal() },
	})
}

// handle passes a cached kind's events to handler until ctx ends.
func (c *connection) handle(ctx context.Context, kind client.Object, handler toolscache.ResourceEventHandler) error {
	informer, err := c.GetCache().GetInformer(ctx, kind, ctrlcache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	registration, err := informer.AddEventHandler(handler)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = informer.RemoveEventHandler(registration) })
	return nil
}
