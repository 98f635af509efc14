package process

import "testing"

func TestOnlyALargeHeapIsCollectedSooner(t *testing.T) {
	for mebibytes, want := range map[uint64]int{0: 100, 10: 100, 24: 100, 48: 50, 60: 40, 4096: 25} {
		if got := gcPercent(mebibytes << 20); got != want {
			t.Errorf("%d MiB: GOGC is %d, want %d", mebibytes, got, want)
		}
	}
}
