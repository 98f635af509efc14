package clustercache

import (
	"testing"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

func TestTheFailoverClockRestarts(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	live, silent := plan.Cluster{Joined: true, Live: true}, plan.Cluster{Joined: true}
	one, two := []plan.Cluster{live, live, silent}, []plan.Cluster{live, silent, silent}
	var c FailoverClock
	expect := func(when string, got plan.Silence, braked bool, from int64) {
		t.Helper()
		if got.Braked != braked || !got.From.Equal(at(from)) {
			t.Errorf("%s: braked is %t, from %d", when, got.Braked, got.From.Unix())
		}
	}

	expect("at the start", c.Observe(one, at(1)), false, 1)
	c.MarkAPIServerReachable(at(2))
	expect("later", c.Observe(one, at(3)), false, 1)
	c.MarkAPIServerUnreachable()
	expect("while the API server is unreachable", c.Observe(one, at(4)), false, 4)
	c.MarkAPIServerReachable(at(5))
	expect("under the brake", c.Observe(two, at(6)), true, 5)
	expect("as the brake lifts", c.Observe(one, at(7)), false, 7)
	expect("afterwards", c.Observe(one, at(8)), false, 7)
}
