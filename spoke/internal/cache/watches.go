package cache

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/selectors"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

const (
	byBundle         = "bundle"
	byInvolvedObject = "subject"
	byInvolvedPod    = "pod"
)

// Watch is one kind in a cache.
type Watch struct {
	Object  client.Object
	Filter  ctrlcache.ByObject
	Indexes map[string]client.IndexerFunc
	// Optional lets the connection go on while this watch doesn't work. Its readers then get a *WatchError.
	Optional bool
}

// SpokeWatches lists everything that an agent caches of a spoke.
func SpokeWatches(poolVersion string) []Watch {
	watches := []Watch{
		{
			Object: &v1alpha1.AppliedBundle{},
			Filter: ctrlcache.ByObject{Namespaces: map[string]ctrlcache.Config{names.AgentNamespace: {}}},
		},
		{Object: &corev1.Namespace{}},
		{Object: &corev1.Node{}, Optional: true},
		{Object: &corev1.Pod{}, Optional: true},
		{
			Object: &corev1.Event{}, Optional: true,
			Filter:  ctrlcache.ByObject{Field: fields.OneTermEqualSelector("type", corev1.EventTypeWarning)},
			Indexes: map[string]client.IndexerFunc{byInvolvedObject: involvedObjectUID, byInvolvedPod: involvedPodName},
		},
	}
	for _, kind := range RenderedKinds(poolVersion) {
		watch := Watch{
			Object: kind.New(), Optional: true,
			Filter:  ctrlcache.ByObject{Label: selectors.HasLabel(v1alpha1.LabelBundle)},
			Indexes: map[string]client.IndexerFunc{byBundle: func(o client.Object) []string { return indexKeys(inspect.BundleOf(o)) }},
		}
		switch watch.Object.(type) {
		case *corev1.Service:
			// A ResourceBundleState may select any Service.
			watch.Filter.Label = labels.Everything()
		case *appsv1.Deployment:
			if poolVersion != "" {
				// The Deployment that substrate creates has no Flotilla label.
				watch.Filter.Label, watch.Indexes[byPool] = labels.Everything(), poolUID
			}
		}
		watches = append(watches, watch)
	}
	return watches
}

func indexKeys(key string) []string {
	if key == "" {
		return nil
	}
	return []string{key}
}

func involvedObjectUID(obj client.Object) []string {
	if e, ok := obj.(*corev1.Event); ok {
		return indexKeys(string(e.InvolvedObject.UID))
	}
	return nil
}

func involvedPodName(obj client.Object) []string {
	if e, ok := obj.(*corev1.Event); ok && e.InvolvedObject.Kind == "Pod" {
		return indexKeys(e.InvolvedObject.Name)
	}
	return nil
}
