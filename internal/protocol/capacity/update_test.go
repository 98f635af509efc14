package capacity

import (
	"math"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestFitAfterAnUpdate(t *testing.T) {
	// Each node of 8 CPUs runs two old pods of 2 CPUs, and 1 CPU of another workload.
	report := reportOf([]*corev1.Node{node("a", "cpu=8"), node("b", "cpu=8")},
		pod("a", "cpu=2"), pod("a", "cpu=2"), pod("a", "cpu=1"), pod("b", "cpu=2"), pod("b", "cpu=2"), pod("b", "cpu=1"))
	old := requesting("cpu=2")
	for requests, want := range map[string]struct {
		smaller          bool
		inPlace, ifEmpty int64
	}{
		"cpu=1":                  {true, 14, 16},
		"cpu=2":                  {true, 7, 8},
		"cpu=7":                  {false, 2, 2},
		"cpu=9":                  {false, 0, 0},
		"cpu=1 nvidia.com/gpu=1": {false, 0, 0},
	} {
		next, free := requesting(requests), FreeOf(report)
		if smaller, inPlace, ifEmpty := next.FitsInPlaceOf(old), free.FitInPlaceOf(next, old, 4), free.FitIfEmpty(next); smaller != want.smaller ||
			inPlace != want.inPlace || ifEmpty != want.ifEmpty {
			t.Errorf("%s: got %t, %d and %d, want %v", requests, smaller, inPlace, ifEmpty, want)
		}
	}

	tolerant := requesting("cpu=2")
	if tolerant.Tolerations = []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}}; old.FitsInPlaceOf(tolerant) || !tolerant.FitsInPlaceOf(old) {
		t.Error("only a pod that keeps every toleration fits in place of another")
	}

	// Release 1's agent gives no node sizes, so only the totals can rule an update out.
	report.SchedulableNodes = 0
	if free, huge := FreeOf(report), requesting("cpu=15"); free.FitInPlaceOf(huge, old, 4) != 0 || free.FitIfEmpty(huge) != math.MaxInt32 {
		t.Errorf("without node sizes, got %d and %d", free.FitInPlaceOf(huge, old, 4), free.FitIfEmpty(huge))
	}
}
