package inputs

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
)

// NamespaceLabels returns a namespace's labels, which the namespace selectors of RemoteClusters match.
func NamespaceLabels(ctx context.Context, cache client.Reader, name string) (map[string]string, error) {
	var ns corev1.Namespace
	err := cache.Get(ctx, client.ObjectKey{Name: name}, &ns, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		// The caller has seen an object in the namespace, so the namespace exists.
		err = fmt.Errorf("reading namespace %s: %w", name, expectations.ErrCacheStale)
	}
	return ns.Labels, err
}

// NamespaceChanged enqueues the objects in a namespace when the namespace's labels change.
func NamespaceChanged(mgr manager.Manager, in func(ctx context.Context, namespace string) []reconcile.Request) source.Source {
	return source.Kind(mgr.GetCache(), &corev1.Namespace{},
		handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, ns *corev1.Namespace) []reconcile.Request { return in(ctx, ns.Name) }),
		predicate.TypedLabelChangedPredicate[*corev1.Namespace]{},
		// At start-up every object is queued anyway.
		predicate.TypedFuncs[*corev1.Namespace]{CreateFunc: func(e event.TypedCreateEvent[*corev1.Namespace]) bool { return !e.IsInInitialList }})
}
