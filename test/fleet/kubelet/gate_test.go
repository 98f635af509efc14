package kubelet_test

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
)

const (
	ready   = "Running True ready"
	unready = "Running False unready"
)

func hold(t *testing.T, namespace string) {
	t.Helper()
	must(t, gate.Hold(t.Context(), namespace))
	t.Cleanup(func() { must(t, gate.Open(context.WithoutCancel(t.Context()), namespace)) })
}

func createPodIn(t *testing.T, namespace, name string, labels map[string]string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels}, Spec: podSpec("app")}
	must(t, cluster.Create(t.Context(), pod))
	return pod
}

func TestHeldPodsAreReleasedOneByOne(t *testing.T) {
	ctx, namespace := t.Context(), "held-"+strings.ToLower(rand.Text())
	hold(t, namespace)
	must(t, cluster.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	await(t, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "default"}}, "", func() string { return "" })
	first, second := createPodIn(t, namespace, "a", nil), createPodIn(t, namespace, "b", map[string]string{"app": "b"})
	awaitPod(t, first, unready)
	awaitPod(t, second, unready)
	awaitPod(t, createPod(t, "app"), ready)

	released, err := gate.ReleaseOne(ctx, namespace)
	must(t, err)
	if released.Name != first.Name {
		t.Errorf("released %s, want the oldest", released.Name)
	}
	awaitPod(t, first, ready)
	if held, err := gate.Held(ctx, namespace); err != nil || len(held) != 1 || describePod(&held[0]) != unready || held[0].Labels["app"] != "b" {
		t.Errorf("still held: %v (%v), want only b, unready and with its own label", held, err)
	}

	must(t, gate.Open(ctx, namespace))
	awaitPod(t, second, ready)
	awaitPod(t, createPodIn(t, namespace, "c", nil), ready)

	brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	if pod, err := gate.ReleaseOne(brief, namespace); err == nil {
		t.Errorf("released %s, although nothing is held", pod.Name)
	}
}

func TestHoldOnTheWholeCluster(t *testing.T) {
	earlier := createPod(t, "app")
	hold(t, kubelet.AllNamespaces)
	hold(t, "default")
	pod := createPod(t, "init", "app")
	awaitPod(t, pod, "Running False Completed unready")
	awaitPod(t, createPod(t, "missing"), "Pending False ImagePullBackOff")
	awaitPod(t, earlier, ready)

	must(t, gate.Open(t.Context(), "default"))
	if held, err := gate.Held(t.Context(), "default"); err != nil || len(held) != 2 {
		t.Errorf("%d pods are held (%v), want 2 while the wider hold lasts", len(held), err)
	}
	must(t, gate.Open(t.Context(), kubelet.AllNamespaces))
	awaitPod(t, pod, "Running True Completed ready")

	// This is how a pod looks that was admitted just before Open and stored just after.
	late := createPodIn(t, "default", pod.Name+"-late", map[string]string{kubelet.HeldLabel: "true"})
	awaitPod(t, late, ready)
}
