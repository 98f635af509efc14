package capacity

import (
	"fmt"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestOrphansRequestUntilTheyEnd(t *testing.T) {
	ended, terminating := pod("a", "cpu=16"), pod("a", "cpu=32")
	ended.Status.Phase, terminating.DeletionTimestamp = corev1.PodFailed, &metav1.Time{}
	tally := NewTally()
	for _, p := range []*corev1.Pod{pod("a", "cpu=1"), pod("", "cpu=2"), ended, terminating} {
		tally.AddOrphanPod(p, "team")
	}
	tally.AddOrphanPod(ended, "done")
	want := []v1alpha1.NamespaceRequests{{Namespace: "team", Requests: v1alpha1.Resources{MilliCPU: 3000, Pods: 2}}}
	if got := tally.Report().OrphanRequests; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestTheLargestOrphansAreReported(t *testing.T) {
	tally := NewTally()
	for i := range 150 {
		tally.AddOrphanPod(pod("", fmt.Sprint("cpu=", i+1)), fmt.Sprintf("n%03d", i))
	}
	tally.AddOrphanPod(pod("", "nvidia.com/gpu=1"), "gpu")
	got := tally.Report().OrphanRequests
	if len(got) != 100 || got[0].Namespace != "gpu" || got[99].Namespace != "n149" {
		t.Errorf("got %d namespaces, from %s to %s", len(got), got[0].Namespace, got[len(got)-1].Namespace)
	}
}
