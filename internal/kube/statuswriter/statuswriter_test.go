package statuswriter

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestOnlyTheFirstUnwrittenChangeStartsAWait(t *testing.T) {
	clk := clocktesting.NewFakeClock(time.Now())
	d := NewDebounce(clk, 2*time.Second)
	for i, want := range []time.Duration{2 * time.Second, time.Second, 0, 0} {
		if got := d.Delay("a"); got != want {
			t.Errorf("after %d s it waits %s, want %s", i, got, want)
		}
		clk.Step(time.Second)
	}
	if d.RecordWrite("a"); d.Delay("a") != 2*time.Second {
		t.Error("a change after the write doesn't wait")
	}
}

func TestMoreObjectsThanItRemembersAreAllWritten(t *testing.T) {
	clk := clocktesting.NewFakeClock(time.Now())
	d, written := NewDebounce(clk, time.Second), map[types.UID]bool{}
	for range 4 {
		for i := range 2 * maxObjects {
			if uid := types.UID(fmt.Sprint(i)); !written[uid] && d.Delay(uid) == 0 {
				d.RecordWrite(uid)
				written[uid] = true
			}
		}
		clk.Step(time.Second)
	}
	if len(written) != 2*maxObjects {
		t.Errorf("%d of %d were written", len(written), 2*maxObjects)
	}
}
