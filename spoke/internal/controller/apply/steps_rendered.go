package apply

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/discovery"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// renderedSteps reads and writes the objects that Flotilla renders, with the agent's own rights. The
// Bundle's label on each object serves as the inventory, so a crash can't lose track of an object.
type renderedSteps struct {
	*pass
	// pods are the workload's pods, as preflight read them.
	pods []corev1.Pod
	// oldPods is true while pods of an earlier template may run.
	oldPods bool
}

func (s *renderedSteps) kind(_ context.Context, gvk schema.GroupVersionKind) (cache.Kind, error) {
	if i := slices.IndexFunc(s.kinds, func(k cache.Kind) bool { return k.GroupVersionKind == gvk }); i >= 0 {
		return s.kinds[i], nil
	}
	return cache.Kind{}, discovery.ErrNotServed
}

func (s *renderedSteps) cached(ctx context.Context, o *object) (client.Object, error) {
	return cached.Get(ctx, s.spoke.Cache, o.key(s.namespace()), o.kind.New())
}

func (s *renderedSteps) reader() client.Reader { return s.spoke.GetAPIReader() }
func (s *renderedSteps) writer() client.Writer { return s.spoke.GetClient() }

func (s *renderedSteps) stale(ctx context.Context, desired []*object) ([]*object, error) {
	return s.listStale(ctx, desired, false)
}

func (s *renderedSteps) listStale(ctx context.Context, desired []*object, uncached bool) ([]*object, error) {
	var stale []*object
	for _, kind := range s.kinds {
		labelled, err := s.spoke.ListLabelled(ctx, kind, s.namespace(), s.bundle.Name)
		if cache.IsWatchError(err) && !s.mayHave(kind) {
			continue
		}
		if uncached || cache.IsWatchError(err) {
			labelled, err = cache.List(ctx, s.reader(), kind, client.InNamespace(s.namespace()), client.MatchingLabels{v1alpha1.LabelBundle: s.bundle.Name})
		}
		if err != nil {
			return nil, fmt.Errorf("listing each %s: %w", kind.Kind, err)
		}
		for _, live := range labelled {
			apiVersion, _ := kind.ToAPIVersionAndKind()
			o := &object{ObjectReference: v1alpha1.ObjectReference{APIVersion: apiVersion, Kind: kind.Kind, Name: live.GetName()}, kind: kind, live: live}
			o.isScaleTarget = kind.Group != ""
			// Someone's copy of an object has the label too, but no fields that the agent applied. Leave it alone.
			if inspect.AppliedFields(live) != "" && !containsObject(desired, o.ObjectReference) {
				stale = append(stale, o)
			}
		}
	}
	return stale, nil
}

// mayHave reports whether a removal must list a kind that can't be watched. Pruning waits for the watch instead.
func (s *renderedSteps) mayHave(kind cache.Kind) bool {
	target := s.bundle.Spec.ScaleTarget
	return s.bundle.Spec.Remove && (kind.Group == "" || target == nil || target.Kind == kind.Kind)
}

func (*renderedSteps) prepare(context.Context, []*object) (bool, error) { return true, nil }

// preflight validates native WorkerPools, and adapts the objects to the pods that already run.
func (s *renderedSteps) preflight(ctx context.Context, desired []*object) ([]*object, error) {
	if s.preparePools(ctx, desired); anyFailed(desired) {
		return nil, nil
	}
	keepSelector(desired)
	if s.bundle.Spec.Observe.Only {
		return desired, nil
	}
	pods, err := s.spoke.Pods(s.bundle)
	if err != nil {
		// Repairs work without the pods. Pruning must then assume that old pods run.
		s.oldPods = true
		return desired, cache.IgnoreWatchError(err)
	}
	s.pods, s.oldPods = pods, hasOutdatedPod(pods, s.bundle.Spec.Observe.TemplateHash)
	if s.oldPods {
		if wait := allowOneUnavailable(desired, pods, &s.bundle.Spec.BundleSpec, s.clock.Now()); wait > 0 {
			s.requeueAfter(wait)
		}
	}
	return desired, nil
}

// trackHealth does nothing: the report controller finds a rendered workload's Services by their label.
func (*renderedSteps) trackHealth(context.Context, *object) error { return nil }

// deferForbidden is false, because the agent's own rights need no suggested grant.
func (*renderedSteps) deferForbidden(*object) bool { return false }

func (*renderedSteps) finish(context.Context) error { return nil }
