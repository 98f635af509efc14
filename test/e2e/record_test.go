package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// record collects the present and every later version of the workload, until stop is called.
func (w workload) record() (stop func() []v1alpha1.Workload) {
	w.env.Helper()
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(w.kind.Name + "List"))
	objects := record[*unstructured.Unstructured](w.env, w.env.hub, list, client.InNamespace(w.env.ns), client.MatchingFields{"metadata.name": w.name})
	return func() []v1alpha1.Workload {
		w.env.Helper()
		var versions []v1alpha1.Workload
		for _, u := range objects() {
			decoded, _ := w.kind.Decode(u)
			versions = append(versions, decoded)
		}
		return versions
	}
}

// record collects the present and every later version of what a list matches, in order, until stop is
// called. A loop over an incomplete record would prove nothing, so stop first waits for the latest
// versions, and fails if the record is empty or has a gap.
func record[T client.Object](e *testEnv, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) (stop func() []T) {
	e.Helper()
	ctx, cancel := context.WithCancel(e.ctx)
	e.Cleanup(cancel)
	watcher, err := c.Watch(ctx, list, opts...)
	e.Must(err)
	r := &recorder[T]{}
	go r.follow(watcher, func(resourceVersion string) (watch.Interface, error) {
		resume := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: resourceVersion}}
		return c.Watch(ctx, list, append(slices.Clone(opts), resume)...)
	})
	return func() (versions []T) {
		e.Helper()
		defer cancel()
		latest, _ := list.DeepCopyObject().(client.ObjectList)
		e.Must(c.List(ctx, latest, opts...))
		e.Eventually("the record has caught up", func() error {
			var gap error
			if versions, gap = r.read(); gap != nil {
				e.Fatalf("the record has a gap: %v", gap)
			}
			return meta.EachListItem(latest, func(item runtime.Object) error {
				want, _ := item.(client.Object)
				if !slices.ContainsFunc(versions, func(v T) bool { return v.GetResourceVersion() == want.GetResourceVersion() }) {
					return fmt.Errorf("it lacks version %s of %s", want.GetResourceVersion(), want.GetName())
				}
				return nil
			})
		})
		if len(versions) == 0 {
			e.Fatalf("the record of %T is empty", list)
		}
		return versions
	}
}

// recorder stores the objects that a watch delivers.
type recorder[T client.Object] struct {
	mu       sync.Mutex
	versions []T
	// gap is why the recorder stopped.
	gap error
}

func (r *recorder[T]) read() ([]T, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.versions), r.gap
}

// follow runs until an error. It resumes the watch, which an API server may end at any time.
func (r *recorder[T]) follow(watcher watch.Interface, resume func(resourceVersion string) (watch.Interface, error)) {
	var last string
	var err error
	for err == nil {
		for event := range watcher.ResultChan() {
			obj, ok := event.Object.(T)
			if !ok || event.Type == watch.Error {
				err = apierrors.FromObject(event.Object)
				continue
			}
			last = obj.GetResourceVersion()
			r.mu.Lock()
			r.versions = append(r.versions, obj)
			r.mu.Unlock()
		}
		if err == nil {
			watcher, err = resume(last)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.gap = err
}
