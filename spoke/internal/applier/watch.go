package applier

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// watchRetryInterval is the minimum time between two attempts to start a watch.
const watchRetryInterval = 2 * time.Second

// watchKey identifies a watch. Without a name, the watch covers all of Flotilla's objects of that kind in the namespace.
type watchKey struct {
	kind schema.GroupVersionKind
	name string
}

// watch is one informer. It stops at its first failure, and the next reader starts a new watch.
type watch struct {
	key       watchKey
	namespace string
	informer  toolscache.SharedIndexInformer
	stop      context.CancelFunc

	// subscribers has, for each object's name, the Bundles to notify.
	subscribers map[string]map[string]bool
	// lastJobs has the last seen version of each subscribed Job. It tells how a deleted Job ended.
	lastJobs map[string]*unstructured.Unstructured
	failure  error
	failedAt time.Time
}

// Watch returns the cached object, or nil, and subscribes the Bundle to the object's changes. The error is a
// *cache.WatchError, which wraps cache.ErrNotSynced while the watch is starting.
func (a *Applier) Watch(bundle string, kind cache.Kind, name string) (*unstructured.Unstructured, error) {
	apiVersion, _ := kind.ToAPIVersionAndKind()
	ref := v1alpha1.ObjectReference{APIVersion: apiVersion, Kind: kind.Kind, Name: name}
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	w := a.watchesByBundle[bundle][ref]
	if w == nil || w.failure != nil {
		// A grant by resourceNames, the usual one for a cluster-scoped object, allows only a watch by name.
		key := watchKey{kind: kind.GroupVersionKind}
		if kind.ClusterScoped || w != nil && (w.key.name != "" || apierrors.IsForbidden(w.failure)) {
			key.name = name
		}
		next := a.ensureWatch(kind, key)
		if key.name == "" && apierrors.IsForbidden(next.failure) {
			next = a.ensureWatch(kind, watchKey{kind.GroupVersionKind, name})
		}
		if next != w {
			a.subscribe(bundle, ref, next)
			w = next
		}
	}
	return w.get(name)
}

func (w *watch) get(name string) (*unstructured.Unstructured, error) {
	switch {
	case w.failure != nil:
		return nil, &cache.WatchError{Kind: w.key.kind.Kind, Err: w.failure}
	case !w.informer.HasSynced():
		return nil, &cache.WatchError{Kind: w.key.kind.Kind, Err: cache.ErrNotSynced}
	}
	item, _, err := w.informer.GetStore().GetByKey(toolscache.NewObjectName(w.namespace, name).String())
	object, _ := item.(*unstructured.Unstructured)
	return object, err
}

// Cached returns one of a Bundle's objects from a watch that works. Otherwise it returns nil.
func (p *Pool) Cached(bundle string, ref v1alpha1.ObjectReference) *unstructured.Unstructured {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a := p.byBundle[bundle]; a != nil && a.watchesByBundle[bundle][ref] != nil {
		object, _ := a.watchesByBundle[bundle][ref].get(ref.Name)
		return object
	}
	return nil
}

// Watches reports whether a working watch covers one of a Bundle's objects, so that Cached is nil only if it doesn't exist.
func (p *Pool) Watches(bundle string, ref v1alpha1.ObjectReference) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a := p.byBundle[bundle]; a != nil && a.watchesByBundle[bundle][ref] != nil {
		_, err := a.watchesByBundle[bundle][ref].get(ref.Name)
		return err == nil
	}
	return false
}

// DeletedJob returns the last version of a Job, if the agent saw its deletion.
func (a *Applier) DeletedJob(bundle string, ref v1alpha1.ObjectReference) *unstructured.Unstructured {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	if w := a.watchesByBundle[bundle][ref]; w != nil {
		if present, err := w.get(ref.Name); present == nil && err == nil {
			return w.lastJobs[ref.Name]
		}
	}
	return nil
}

// Retain stops watching, for one Bundle, all but these objects.
func (a *Applier) Retain(bundle string, objects []v1alpha1.ObjectReference) {
	// An object may be watched in another version than the one that it was applied in.
	retained := map[protocol.ObjectID]bool{}
	for _, ref := range objects {
		retained[protocol.IDOf(ref)] = true
	}
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	for ref := range a.watchesByBundle[bundle] {
		if !retained[protocol.IDOf(ref)] {
			a.unsubscribe(bundle, ref)
		}
	}
}

func (a *Applier) subscribe(bundle string, ref v1alpha1.ObjectReference, w *watch) {
	a.unsubscribe(bundle, ref)
	if w.subscribers[ref.Name] == nil {
		w.subscribers[ref.Name] = map[string]bool{}
	}
	a.watchesByBundle[bundle][ref], w.subscribers[ref.Name][bundle] = w, true
}

func (a *Applier) unsubscribe(bundle string, ref v1alpha1.ObjectReference) {
	w := a.watchesByBundle[bundle][ref]
	if w == nil {
		return
	}
	delete(a.watchesByBundle[bundle], ref)
	if delete(w.subscribers[ref.Name], bundle); len(w.subscribers[ref.Name]) == 0 {
		delete(w.subscribers, ref.Name)
		delete(w.lastJobs, ref.Name)
	}
	if len(w.subscribers) == 0 {
		if w.stop(); a.watches[w.key] == w {
			delete(a.watches, w.key)
		}
	}
}

// ensureWatch returns the watch for key. It starts a new watch unless one is running or has only just failed.
func (a *Applier) ensureWatch(kind cache.Kind, key watchKey) *watch {
	if w := a.watches[key]; w != nil && (w.failure == nil || a.pool.clock.Since(w.failedAt) < watchRetryInterval) {
		return w
	}
	w := &watch{key: key, subscribers: map[string]map[string]bool{}, lastJobs: map[string]*unstructured.Unstructured{}}
	if !kind.ClusterScoped {
		w.namespace = a.namespace
	}
	a.watches[key] = w
	ctx, stop := context.WithCancel(a.pool.conn.Context())
	w.stop = stop
	failed := func(err error) { a.pool.fail(w, err) }
	w.informer = toolscache.NewSharedIndexInformer(a.listWatch(kind, w), &unstructured.Unstructured{}, 0, nil)
	// These fail only on an informer that has started.
	_ = w.informer.SetTransform(func(in any) (any, error) { return a.pool.transform(w, in), nil })
	_ = w.informer.SetWatchErrorHandlerWithContext(func(_ context.Context, _ *toolscache.Reflector, err error) {
		if !cache.IsNormalWatchEnd(err) {
			failed(err)
		}
	})
	_, _ = w.informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { a.pool.onEvent(w, nil, object) },
		UpdateFunc: func(before, after any) { a.pool.onEvent(w, before, after) },
		DeleteFunc: func(object any) { a.pool.onEvent(w, nil, object) },
	})
	go w.informer.RunWithContext(cache.WithFailureHandler(ctx, failed))
	go func() {
		select {
		case <-w.informer.HasSyncedChecker().Done():
			a.pool.notifyAll(w)
		case <-ctx.Done():
		}
	}()
	return w
}

func (a *Applier) listWatch(kind cache.Kind, w *watch) toolscache.ListerWatcher {
	resource := a.dynamic.Resource(kind.GroupVersion().WithResource(kind.Resource)).Namespace(w.namespace)
	narrow := func(opts metav1.ListOptions) metav1.ListOptions {
		if w.key.name == "" {
			opts.LabelSelector = v1alpha1.LabelBundle
		} else {
			opts.FieldSelector = fields.OneTermEqualSelector("metadata.name", w.key.name).String()
		}
		return opts
	}
	return &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			return resource.List(ctx, narrow(opts))
		},
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (apiwatch.Interface, error) {
			return resource.Watch(ctx, narrow(opts))
		},
	}
}

// transform trims an object on its way into the cache. Unlike an event handler, it runs before a reader can see the change.
func (p *Pool) transform(w *watch, in any) any {
	object, ok := in.(*unstructured.Unstructured)
	if !ok {
		return in
	}
	object = cache.TrimManifest(object)
	if inspect.IsJob(w.key.kind) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if w.subscribers[object.GetName()] != nil {
			w.lastJobs[object.GetName()] = object
		}
	}
	return object
}

func (p *Pool) fail(w *watch, err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	p.mu.Lock()
	if w.failure == nil {
		w.failure, w.failedAt = err, p.clock.Now()
	}
	p.mu.Unlock()
	if w.stop(); apierrors.IsNotFound(err) {
		p.Kinds.Forget(w.key.kind.GroupKind())
	}
	p.notifyAll(w)
}

func (p *Pool) notifyAll(w *watch) {
	bundles := map[string]bool{}
	p.mu.Lock()
	for _, subscribers := range w.subscribers {
		maps.Copy(bundles, subscribers)
	}
	p.mu.Unlock()
	for bundle := range bundles {
		p.SpecChanges.Notify(bundle)
		p.Changes.Notify(bundle)
	}
}

func (p *Pool) onEvent(w *watch, before, after any) {
	name, err := toolscache.DeletionHandlingObjectToName(after)
	if err != nil {
		return
	}
	oldObject, _ := before.(*unstructured.Unstructured)
	newObject, _ := after.(*unstructured.Unstructured)
	// A Job's status matters to the apply controller too, which records the Job's result.
	statusOnly := oldObject != nil && !inspect.IsJob(w.key.kind) && inspect.SameSpec(oldObject, newObject)
	p.mu.Lock()
	bundles := slices.Collect(maps.Keys(w.subscribers[name.Name]))
	p.mu.Unlock()
	for _, bundle := range bundles {
		if !statusOnly {
			p.SpecChanges.Notify(bundle)
		}
		p.Changes.Notify(bundle)
	}
}
