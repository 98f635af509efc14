// Package read lists objects at the hub, once or continuously, through one call. So a command
// is written as if it ran once, and gets --watch by being run again.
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
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const (
	defaultTimeout = 30 * time.Second
	pageSize       = 250
	// maxString is above any length that the hub or an agent writes.
	maxString = 2048
)

// Query picks objects. Fields left empty pick all.
type Query struct {
	Resource                schema.GroupVersionResource
	Namespace, Name, Labels string
	// Quiet is for objects that change all the time: their changes aren't announced.
	Quiet bool
	// Verbatim leaves a status's strings whole, for a caller that computes with them and prints none.
	Verbatim bool
}

func (q Query) options() metav1.ListOptions {
	options := metav1.ListOptions{LabelSelector: q.Labels}
	if q.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, q.Name).String()
	}
	return options
}

// Hub reads from the hub. It does no discovery, so it starts at once and needs no cache on disk.
type Hub struct {
	client  dynamic.Interface
	timeout time.Duration

	// changes is nil until Follow.
	changes chan struct{}
	mu      sync.Mutex
	mirrors map[Query]*mirror
}

// New applies the config's timeout, or 30 seconds, to each request but a watch.
func New(config *rest.Config) (*Hub, error) {
	h := &Hub{timeout: cmp.Or(config.Timeout, defaultTimeout), mirrors: map[Query]*mirror{}}
	config = rest.CopyConfig(config)
	config.Timeout, config.QPS = 0, -1
	var err error
	h.client, err = dynamic.NewForConfig(config)
	return h, err
}

// List returns the objects in order of namespace and name. Spokes write much of what a status
// holds, so every string in one is reduced to a line of printable characters.
func List[T any](ctx context.Context, h *Hub, q Query) ([]T, error) {
	objects, err := Objects(ctx, h, q)
	if err != nil {
		return nil, err
	}
	items := make([]T, len(objects))
	for i, object := range objects {
		items[i], err = decode[T](object.Object)
		if err != nil {
			// The schema lets through some times that Go refuses. One spoke's report mustn't hide the fleet.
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

func (h *Hub) fetch(ctx context.Context, q Query) (objects []*unstructured.Unstructured, resourceVersion string, err error) {
	options := q.options()
	options.Limit = pageSize
	for {
		ctx, cancel := context.WithTimeout(ctx, h.timeout)
		page, err := h.client.Resource(q.Resource).Namespace(q.Namespace).List(ctx, options)
		cancel()
		if err != nil {
			return nil, "", judged(err)
		}
		for i := range page.Items {
			objects = append(objects, q.tamed(&page.Items[i]))
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return objects, page.GetResourceVersion(), nil
		}
	}
}

func (q Query) tamed(object *unstructured.Unstructured) *unstructured.Unstructured {
	if !q.Verbatim {
		printable(object.Object["status"])
	}
	return object
}

// printable edits decoded JSON in place.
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
