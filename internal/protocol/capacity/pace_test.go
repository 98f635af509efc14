package capacity

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestOnlyAMinorChangeWaitsForItsReport(t *testing.T) {
	gpu := corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}
	nodes := []*corev1.Node{node("a", "cpu=100"), node("b", "cpu=100"), node("c", "cpu=100"), node("gpu", "cpu=4 nvidia.com/gpu=2", gpu)}
	usual := []*corev1.Pod{pod("a", "cpu=50"), pod("b", "cpu=50"), pod("c", "cpu=50"), pod("gpu", "cpu=2 nvidia.com/gpu=2")}
	with := func(more ...*corev1.Pod) *v1alpha1.Capacity { return reportOf(nodes, append(more, usual...)...) }
	for name, c := range map[string]struct {
		measured *v1alpha1.Capacity
		// beat is the heartbeat, after the last report, at which the next is due.
		beat int
	}{
		"no change":                      {with(), 0},
		"a small pod":                    {with(pod("a", "cpu=1")), minorBeats},
		"much less room":                 {with(pod("a", "cpu=20")), 1},
		"the same room on one node":      {reportOf(nodes, pod("a", "cpu=75"), pod("b", "cpu=75"), usual[3]), 1},
		"a GPU is freed":                 {reportOf(nodes, usual[0], usual[1], usual[2], pod("gpu", "cpu=2 nvidia.com/gpu=1")), 1},
		"little room, on a tainted node": {with(pod("gpu", "cpu=1")), 1},
		"one more small node":            {reportOf(append([]*corev1.Node{node("d", "pods=1")}, nodes...), usual...), 1},
		"it can't be measured":           {&v1alpha1.Capacity{}, 1},
	} {
		var p Pacer
		if !p.Due(with(pod("b", "cpu=1")), with()) {
			t.Fatal("a quiet cluster's first change waits")
		}
		var due int
		for beat := 1; beat <= 2*minorBeats && due == 0; beat++ {
			if p.Due(with(), c.measured) {
				due = beat
			}
		}
		if due != c.beat {
			t.Errorf("%s: due at heartbeat %d, want %d", name, due, c.beat)
		}
	}
}

func TestNoChangeWaitsAfterAReportThatWasCutShort(t *testing.T) {
	nodes := []*corev1.Node{node("a", "cpu=100")}
	reported, measured := reportOf(nodes), reportOf(nodes, pod("a", "cpu=1"))
	reported.Counted = cutShort
	if p := (Pacer{beatsToWait: minorBeats}); !p.Due(reported, measured) {
		t.Error("the change waits")
	}
}
