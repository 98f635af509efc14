package engine

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
)

// readerWithConfig has one propagated ConfigMap, named config.
type readerWithConfig struct {
	memoryReader
	data string
}

func (r *readerWithConfig) Source(context.Context, string) revision.Source {
	return &revision.Objects{ConfigMaps: map[string]*corev1.ConfigMap{"config": {
		ObjectMeta: metav1.ObjectMeta{Name: "config", Labels: map[string]string{v1alpha1.LabelPropagate: "true"}},
		Data:       map[string]string{"file": r.data},
	}}}
}

// gatherPod returns a snapshot of a new workload with that pod, for a fleet of the one cluster "a", which allows no privileges.
func gatherPod(t *testing.T, e *Engine, reader Reader, pod corev1.PodSpec) *Snapshot {
	t.Helper()
	workload := &v1alpha1.PodSpecWorkload{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "web"}}
	workload.Spec.PodSpec = pod
	rc := &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	rc.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: v1alpha1.ReasonHeartbeat}}
	kind, _ := kinds.Named("PodSpecWorkload")
	snapshot, err := e.Gather(t.Context(), reader, Request{Kind: kind, Workload: workload, Fleet: NewFleet(map[string]*v1alpha1.RemoteCluster{"a": rc})})
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

// A revision's ID has 40 bits, so a search of a few seconds found these two tags.
func TestPodSecurityIsNotFooledByEqualRevisionIDs(t *testing.T) {
	e := New()
	plain := gatherPod(t, e, &memoryReader{}, corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app:1705912"}}})
	privileged := gatherPod(t, e, &memoryReader{}, corev1.PodSpec{HostPID: true, Containers: []corev1.Container{{Name: "main", Image: "app:1083825"}}})
	if plain.Current.ID != privileged.Current.ID {
		t.Fatalf("the IDs are %s and %s", plain.Current.ID, privileged.Current.ID)
	}
	if got := decide(t, plain).Desired["a"].Replicas; got != 1 {
		t.Errorf("the plain pod gets %d replicas", got)
	}
	if d := decide(t, privileged); len(d.Desired) > 0 || !strings.Contains(d.Plan.Message, "hostPID") {
		t.Errorf("the privileged pod is sent to %d clusters: %s", len(d.Desired), d.Plan.Message)
	}
}

func TestDeletedRevisionsDoNotFillTheHub(t *testing.T) {
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	pod := corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app", EnvFrom: []corev1.EnvFromSource{
		{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "config"}}},
	}}}}
	e, before := New(), heap()
	for i := range 50 {
		snapshot := gatherPod(t, e, &readerWithConfig{data: fmt.Sprint(i, strings.Repeat("x", 900<<10))}, pod)
		if size := sizeOf(new(decide(t, snapshot).Desired["a"])); size < 900<<10 {
			t.Fatalf("the Bundle has only %d bytes", size)
		}
		stored := appsv1.ControllerRevision{ObjectMeta: metav1.ObjectMeta{
			UID: types.UID(snapshot.Current.ID), Labels: map[string]string{v1alpha1.LabelRevision: snapshot.Current.ID},
		}}
		stored.Data.Raw, _ = snapshot.Current.Marshal()
		if _, err := e.Content(History{stored}, snapshot.Current.ID); err != nil {
			t.Fatal(err)
		}
	}
	if after := heap(); after > before+48<<20 {
		t.Errorf("the engine keeps %d MiB", (after-before)>>20)
	}
	runtime.KeepAlive(e)
}
