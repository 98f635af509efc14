package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// AllNamespaces stands for the whole cluster in a Gate's methods.
	AllNamespaces = ""

	gateTimeout  = time.Minute
	pollInterval = 50 * time.Millisecond
)

// Gate keeps a cluster's new pods unready until a test releases them. It is an admission webhook served by
// this process, so it also catches pods in a namespace that doesn't exist yet. A cluster in which nothing
// was ever held has no webhook.
type Gate struct {
	client client.WithWatch

	mu    sync.Mutex
	holds map[string]bool // By namespace.
	// Set by the first Hold.
	server    *httptest.Server
	stopSweep context.CancelFunc
	sweeping  sync.WaitGroup
}

// NewGate returns a gate that holds nothing. A cluster can have only one.
func NewGate(c client.WithWatch) *Gate {
	return &Gate{client: c, holds: map[string]bool{}}
}

// Hold applies to every pod created in the namespace after it returns, until Open. Existing pods
// carry on, and a failing image still fails.
func (g *Gate) Hold(ctx context.Context, namespace string) error {
	g.mu.Lock()
	g.holds[namespace] = true
	if g.server == nil {
		g.server = g.serve()
		var lifetime context.Context
		lifetime, g.stopSweep = context.WithCancel(context.WithoutCancel(ctx))
		g.sweeping.Go(func() { wait.UntilWithContext(lifetime, g.sweep, time.Second) })
	}
	g.mu.Unlock()
	return g.Reinstall(ctx)
}

// Held lists the pods that wait for release, oldest first.
func (g *Gate) Held(ctx context.Context, namespace string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	if err := g.client.List(ctx, &pods, client.InNamespace(namespace), client.HasLabels{HeldLabel}); err != nil {
		return nil, fmt.Errorf("listing held pods: %w", err)
	}
	held := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	slices.SortFunc(held, func(a, b corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return held, nil
}

// ReleaseOne releases the oldest held pod that has a node, waiting up to a minute for there to be one.
// Its status follows a moment later.
func (g *Gate) ReleaseOne(ctx context.Context, namespace string) (*corev1.Pod, error) {
	var pod *corev1.Pod
	err := wait.PollUntilContextTimeout(ctx, pollInterval, gateTimeout, true, func(ctx context.Context) (bool, error) {
		held, err := g.Held(ctx, namespace)
		first := slices.IndexFunc(held, func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" })
		if first < 0 {
			return false, err
		}
		pod = &held[first]
		err = Release(ctx, g.client, pod)
		return !apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	})
	if err != nil {
		return nil, fmt.Errorf("waiting for a held pod to release in %s: %w", cmp.Or(namespace, "any namespace"), err)
	}
	return pod, nil
}

// Open undoes the Hold with the same argument, and releases the pods that no other hold covers.
func (g *Gate) Open(ctx context.Context, namespace string) error {
	g.mu.Lock()
	delete(g.holds, namespace)
	g.mu.Unlock()
	held, err := g.Held(ctx, namespace)
	errs := []error{err}
	for i := range held {
		errs = append(errs, g.releaseIfOpen(ctx, &held[i]))
	}
	return errors.Join(errs...)
}

// Close ends the webhook's server, once the cluster has no more use for it.
func (g *Gate) Close() {
	g.mu.Lock()
	server := g.server
	g.mu.Unlock()
	if server != nil {
		g.stopSweep()
		g.sweeping.Wait()
		server.Close()
	}
}

func (g *Gate) covers(namespace string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.holds[namespace] || g.holds[AllNamespaces]
}

func (g *Gate) releaseIfOpen(ctx context.Context, pod *corev1.Pod) error {
	if g.covers(pod.Namespace) {
		return nil
	}
	return client.IgnoreNotFound(Release(ctx, g.client, pod))
}

// sweep catches a pod that was admitted before Open but stored after it. It returns on any failure, and
// the next watch starts with every held pod.
func (g *Gate) sweep(ctx context.Context) {
	watcher, err := g.client.Watch(ctx, &corev1.PodList{}, client.HasLabels{HeldLabel})
	if err != nil {
		return
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if pod, ok := event.Object.(*corev1.Pod); ok && event.Type == watch.Added && g.releaseIfOpen(ctx, pod) != nil {
			return
		}
	}
}
