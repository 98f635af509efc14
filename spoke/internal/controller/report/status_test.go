package report

import (
	"testing"
	"time"
)

func TestANewBundleWaitsUnreportedOnlyWhileTheQueueMoves(t *testing.T) {
	for name, tc := range map[string]struct{ movesFor, want time.Duration }{
		"nothing is applied": {0, applyTimeout},
		"a burst":            {time.Minute, time.Minute + applyTimeout},
		"it never ends":      {time.Hour, queueTimeout},
	} {
		start := time.Now()
		timers, waited := &timers{firstSeen: start}, time.Duration(0)
		for start.Add(waited).Before(timers.deadlineInQueue(uint64(min(waited, tc.movesFor).Seconds()), start.Add(waited))) {
			waited += time.Second
		}
		if waited != tc.want {
			t.Errorf("%s: it waits %s, want %s", name, waited, tc.want)
		}
	}
}
