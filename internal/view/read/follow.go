package read

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	relistDelay = time.Second
	// refusedDelay is longer, since rights and CRDs seldom change.
	refusedDelay = 10 * time.Second
)

// mirror is the latest answer to a query.
type mirror struct {
	objects []*unstructured.Unstructured
	err     error
}

// EnableWatches makes each later query keep a watch until its context ends, and answer from memory when
// it is repeated. The channel tells when an answer has changed.
func (h *Hub) EnableWatches() <-chan struct{} {
	h.changes = make(chan struct{}, 1)
	return h.changes
}

// Objects is List without the decoding. They must not be changed.
func Objects(ctx context.Context, h *Hub, q Query) ([]*unstructured.Unstructured, error) {
	h.mu.Lock()
	if m, ok := h.mirrors[q]; ok {
		defer h.mu.Unlock()
		return slices.Clone(m.objects), m.err
	}
	h.mu.Unlock()

	objects, resourceVersion, err := h.fetch(ctx, q)
	slices.SortFunc(objects, byName)
	if h.changes != nil {
		m := &mirror{objects: slices.Clone(objects), err: err}
		h.mu.Lock()
		h.mirrors[q] = m
		h.mu.Unlock()
		go h.follow(ctx, q, m, resourceVersion, err)
	}
	return objects, err
}

// follow lists again whenever a watch ends. A failed list replaces the answer: showing the old
// one would claim to know what it doesn't.
func (h *Hub) follow(ctx context.Context, q Query, m *mirror, resourceVersion string, err error) {
	for {
		delay := relistDelay
		if err == nil {
			h.watch(ctx, q, m, resourceVersion)
		} else if !IsTransient(err) {
			delay = refusedDelay
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
		var objects []*unstructured.Unstructured
		objects, resourceVersion, err = h.fetch(ctx, q)
		slices.SortFunc(objects, byName)
		h.change(q, func() { m.objects, m.err = objects, err })
	}
}

func (h *Hub) watch(ctx context.Context, q Query, m *mirror, resourceVersion string) {
	options := q.options()
	options.ResourceVersion = resourceVersion
	watcher, err := h.client.Resource(q.Resource).Namespace(q.Namespace).Watch(ctx, options)
	if err != nil {
		return
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Error {
			return
		}
		h.change(q, func() {
			i, found := slices.BinarySearchFunc(m.objects, object, byName)
			if found {
				m.objects = slices.Delete(m.objects, i, i+1)
			}
			if event.Type != watch.Deleted {
				m.objects = slices.Insert(m.objects, i, q.tamed(object))
			}
		})
	}
}

func (h *Hub) change(q Query, edit func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	edit()
	if !q.Quiet {
		select {
		case h.changes <- struct{}{}:
		default:
		}
	}
}

func byName(a, b *unstructured.Unstructured) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}
