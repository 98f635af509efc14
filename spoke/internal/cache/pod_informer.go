package cache

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"
)

// podInformer stores packedPods. Its handlers and readers get corev1.Pods.
type podInformer struct{ toolscache.SharedIndexInformer }

func (i podInformer) SetTransform(trim toolscache.TransformFunc) error {
	return i.SharedIndexInformer.SetTransform(func(in any) (_ any, err error) {
		// An informer may transform an object twice.
		if _, packed := in.(*packedPod); !packed && trim != nil {
			in, err = trim(in)
		}
		if pod, ok := in.(*corev1.Pod); ok && err == nil {
			return pack(pod)
		}
		return in, err
	})
}

func (i podInformer) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandler(unpackingHandler{h})
}

func (i podInformer) AddEventHandlerWithResyncPeriod(h toolscache.ResourceEventHandler, period time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandlerWithResyncPeriod(unpackingHandler{h}, period)
}

func (i podInformer) AddEventHandlerWithOptions(h toolscache.ResourceEventHandler, opts toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandlerWithOptions(unpackingHandler{h}, opts)
}

func (i podInformer) GetIndexer() toolscache.Indexer {
	return unpackingIndexer{i.SharedIndexInformer.GetIndexer()}
}

// each unpacks one pod at a time, and only those that match. An empty namespace stands for all.
func (i podInformer) each(namespace string, selector labels.Selector, visit func(*corev1.Pod)) (err error) {
	var items []any
	if store := i.SharedIndexInformer.GetIndexer(); namespace == metav1.NamespaceAll {
		items = store.List()
	} else {
		items, err = store.ByIndex(toolscache.NamespaceIndex, namespace)
	}
	for _, item := range items {
		if p, ok := item.(*packedPod); ok && selector.Matches(labels.Set(p.labels)) {
			visit(p.unpack())
		}
	}
	return err
}

type unpackingHandler struct {
	next toolscache.ResourceEventHandler
}

func (h unpackingHandler) OnAdd(added any, inInitialList bool) {
	h.next.OnAdd(unpacked(added), inInitialList)
}

func (h unpackingHandler) OnUpdate(before, after any) {
	h.next.OnUpdate(unpacked(before), unpacked(after))
}

func (h unpackingHandler) OnDelete(deleted any) { h.next.OnDelete(unpacked(deleted)) }

// unpackingIndexer overrides the methods that controller-runtime's cache reads with.
type unpackingIndexer struct{ toolscache.Indexer }

func (x unpackingIndexer) GetByKey(key string) (item any, exists bool, err error) {
	item, exists, err = x.Indexer.GetByKey(key)
	return unpacked(item), exists, err
}

func (x unpackingIndexer) ByIndex(index, value string) ([]any, error) {
	items, err := x.Indexer.ByIndex(index, value)
	return unpackAll(items), err
}

func (x unpackingIndexer) List() []any { return unpackAll(x.Indexer.List()) }

func unpackAll(items []any) []any {
	for i, item := range items {
		items[i] = unpacked(item)
	}
	return items
}
