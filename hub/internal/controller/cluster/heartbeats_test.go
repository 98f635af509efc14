package cluster

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }

func TestOnlyAChangedRenewTimeIsAHeartbeat(t *testing.T) {
	p := heartbeatTracker{clusters: map[string]observedLease{}}
	for i, step := range []struct {
		what        string
		renewTime   time.Time
		isHeartbeat bool
	}{
		{"a Lease from before the hub watched", at(9999), false},
		{"the same again", at(9999), false},
		{"a new renewTime, though the agent's clock went back", at(-9999), true},
		{"a Lease that was recreated", time.Time{}, false},
	} {
		lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: step.renewTime}}}
		if got := p.observe("a", lease, at(i)); got != step.isHeartbeat {
			t.Errorf("%s: got %t", step.what, got)
		}
	}
	if last, _ := p.get("a", at(10)); !last.lastHeartbeat.Equal(at(2)) {
		t.Errorf("the last heartbeat was at %s", last.lastHeartbeat)
	}
}

func TestLiveUntil(t *testing.T) {
	for name, tc := range map[string]struct {
		lastHeartbeat, watchingSince time.Time
		wasLive                      bool
		want                         time.Time
	}{
		"four heartbeats after the last":     {at(100), at(0), true, at(140)},
		"a full timeout once the hub starts": {at(100), at(500), true, at(540)},
		"a start revives no Silent cluster":  {at(100), at(500), false, at(140)},
	} {
		if got := liveUntil(observedLease{lastHeartbeat: tc.lastHeartbeat}, tc.watchingSince, tc.wasLive, 10*time.Second); !got.Equal(tc.want) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
