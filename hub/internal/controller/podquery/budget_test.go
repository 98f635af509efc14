package podquery

import (
	"testing"
	"time"
)

func TestHeavyReadersWaitAndLightOnesDoNot(t *testing.T) {
	const answer = 350000
	b, start := newBudget(), time.Now()
	read := map[string]int{}
	for second := range 600 {
		now := start.Add(time.Duration(second) * time.Second)
		for _, namespace := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
			for range 100 {
				if !b.spent(namespace, now) {
					b.charge(namespace, answer, now)
					read[namespace], read["all"] = read[namespace]+answer, read["all"]+answer
				}
			}
		}
		if b.charge("light", 2000, now); b.spent("light", now) {
			t.Fatalf("a light reader waits after %d seconds", second)
		}
	}
	if read["a"] > 64<<20 || read["h"] < 4<<20 || read["all"] > 280<<20 {
		t.Errorf("bytes in ten minutes: %v", read)
	}
}
