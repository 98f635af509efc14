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
	// permanentErrorDelay is longer, since rights and CRDs seldom change.
	permanentErrorDelay = 10 * time.Second
)

// cachedList is the latest result of a query.
type cachedList struct {
	objects []*unstructured.Unstructured
	err     error
}

// EnableWatches makes each later query start a watch, which lasts until the query's context ends. A repeated
// query is then answered from the cache. The channel receives when a result has changed.
func (h *Hub) EnableWatches() <-chan struct{} {
	h.changes = make(chan struct{}, 1)
	return h.changes
}

// Objects is like List, without the decoding. The caller must not modify the objects.
func Objects(ctx context.Context, h *Hub, q Query) ([]*unstructured.Unstructured, error) {
	h.mu.Lock()
	if cached, ok := h.cache[q]; ok {
		defer h.mu.Unlock()
		return slices.Clone(cached.objects), cached.err
	}
	h.mu.Unlock()

	objects, resourceVersion, err := h.listPages(ctx, q)
	slices.SortFunc(objects, byName)
	if h.changes != nil {
		cached := &cachedList{objects: slices.Clone(objects), err: err}
		h.mu.Lock()
		h.cache[q] = cached
		h.mu.Unlock()
		go h.listAndWatch(ctx, q, cached, resourceVersion, err)
	}
	return objects, err
}

// listAndWatch keeps a cached list current, and lists again whenever a watch ends. If a list fails, its error
// replaces the cached objects, so that stale state is never shown as current.
func (h *Hub) listAndWatch(ctx context.Context, q Query, cached *cachedList, resourceVersion string, err error) {
	for {
		delay := relistDelay
		if err == nil {
			h.watch(ctx, q, cached, resourceVersion)
		} else if !IsTransient(err) {
			delay = permanentErrorDelay
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
		var objects []*unstructured.Unstructured
		objects, resourceVersion, err = h.listPages(ctx, q)
		slices.SortFunc(objects, byName)
		h.update(q, func() { cached.objects, cached.err = objects, err })
	}
}

func (h *Hub) watch(ctx context.Context, q Query, cached *cachedList, resourceVersion string) {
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
		h.update(q, func() {
			i, found := slices.BinarySearchFunc(cached.objects, object, byName)
			if found {
				cached.objects = slices.Delete(cached.objects, i, i+1)
			}
			if event.Type != watch.Deleted {
				cached.objects = slices.Insert(cached.objects, i, q.sanitize(object))
			}
		})
	}
}

func (h *Hub) update(q Query, edit func()) {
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
