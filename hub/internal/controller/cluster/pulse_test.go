package cluster

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }

func TestOnlyAChangedStampIsAHeartbeat(t *testing.T) {
	p := pulses{clusters: map[string]pulse{}}
	for i, step := range []struct {
		what  string
		stamp time.Time
		beat  bool
	}{
		{"a Lease from before the hub listened", at(9999), false},
		{"the same again", at(9999), false},
		{"a new stamp, though the agent's clock went back", at(-9999), true},
		{"a Lease that was made anew", time.Time{}, false},
	} {
		lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: step.stamp}}}
		if got := p.observe("a", lease, at(i)); got != step.beat {
			t.Errorf("%s: got %t", step.what, got)
		}
	}
	if last, _ := p.read("a", at(10)); !last.heard.Equal(at(2)) {
		t.Errorf("it was heard at %s", last.heard)
	}
}

func TestLiveUntil(t *testing.T) {
	for name, tc := range map[string]struct {
		heard, awake time.Time
		wasLive      bool
		want         time.Time
	}{
		"four beats from the last":            {at(100), at(0), true, at(140)},
		"a full allowance once the hub wakes": {at(100), at(500), true, at(540)},
		"but waking revives nobody":           {at(100), at(500), false, at(140)},
	} {
		if got := liveUntil(tc.heard, tc.awake, tc.wasLive, 10*time.Second); !got.Equal(tc.want) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
