// Package read lists objects at the hub. The same call serves a single read and a watch, so a loader is
// written as if it ran once, and --watch calls it again after each change.
package read

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const (
	defaultTimeout = 30 * time.Second
	pageSize       = 250
	// maxString is longer than any string that the hub or an agent writes.
	maxString = 2048
)

// Query selects objects. An empty field matches everything.
type Query struct {
	Resource                schema.GroupVersionResource
	Namespace, Name, Labels string
	// Quiet suppresses change notifications, for objects that change all the time, such as Leases.
	Quiet bool
	// Verbatim skips sanitizing the status, for a caller that computes with its strings and prints none.
	Verbatim bool
}

func (q Query) options() metav1.ListOptions {
	options := metav1.ListOptions{LabelSelector: q.Labels}
	if q.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, q.Name).String()
	}
	return options
}

// Hub reads from the hub. Only Serves uses discovery, so it starts at once and needs no cache on disk.
type Hub struct {
	client    dynamic.Interface
	discovery discovery.DiscoveryInterface
	timeout   time.Duration

	// changes is nil until EnableWatches is called.
	changes chan struct{}
	mu      sync.Mutex
	cache   map[Query]*cachedList
}

// New returns a reader. It applies the config's timeout, or 30 seconds, to each request except a watch.
func New(config *rest.Config) (*Hub, error) {
	h := &Hub{timeout: cmp.Or(config.Timeout, defaultTimeout), cache: map[Query]*cachedList{}}
	config = rest.CopyConfig(config)
	config.Timeout, config.QPS = 0, -1
	var err error
	if h.discovery, err = discovery.NewDiscoveryClientForConfig(config); err != nil {
		return nil, err
	}
	h.client, err = dynamic.NewForConfig(config)
	return h, err
}

// List returns the objects, sorted by namespace and name. Spokes write much of a status, so every string in a
// status is reduced to one line of printable characters. An object that doesn't decode is returned with only
// its metadata and the error: see view.Object.
func List[T any](ctx context.Context, h *Hub, q Query) ([]T, error) {
	objects, err := Objects(ctx, h, q)
	if err != nil {
		return nil, err
	}
	items := make([]T, len(objects))
	for i, object := range objects {
		items[i], err = decode[T](object.Object)
		if err != nil {
			// The schema accepts some timestamps that Go refuses. One spoke's report must not hide the whole fleet.
			items[i], err = decode[T](map[string]any{"metadata": object.Object["metadata"], "unreadable": text.Line(err.Error(), maxString)})
		}
		if err != nil {
			return nil, fmt.Errorf("reading %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return items, nil
}

func decode[T any](content map[string]any) (item T, err error) {
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &item)
	return item, err
}

func (h *Hub) listPages(ctx context.Context, q Query) (objects []*unstructured.Unstructured, resourceVersion string, err error) {
	options := q.options()
	options.Limit = pageSize
	for {
		ctx, cancel := context.WithTimeout(ctx, h.timeout)
		page, err := h.client.Resource(q.Resource).Namespace(q.Namespace).List(ctx, options)
		cancel()
		if err != nil {
			return nil, "", markTransient(err)
		}
		for i := range page.Items {
			objects = append(objects, q.sanitize(&page.Items[i]))
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return objects, page.GetResourceVersion(), nil
		}
	}
}

func (q Query) sanitize(object *unstructured.Unstructured) *unstructured.Unstructured {
	if !q.Verbatim {
		printable(object.Object["status"])
	}
	return object
}

// printable sanitizes every string in decoded JSON, in place.
func printable(value any) any {
	switch v := value.(type) {
	case string:
		return text.Line(v, maxString)
	case []any:
		for i := range v {
			v[i] = printable(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = printable(v[key])
		}
	}
	return value
}
