package process

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// usualGarbage is how far the heap grows between two collections, within the percentages below.
	usualGarbage = 24 << 20
	// A large heap is nearly all cache, which Go's default of 100 would double.
	minGCPercent, maxGCPercent = 25, 100
)

// tuneCollector sets GOGC by the size of the heap, until ctx ends.
func tuneCollector(ctx context.Context) {
	live, percent := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, maxGCPercent
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(live)
		if next := gcPercent(live[0].Value.Uint64()); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}, time.Second)
}

func gcPercent(liveBytes uint64) int {
	return int(max(minGCPercent, min(maxGCPercent, 100*usualGarbage/max(1, liveBytes)))) //nolint:gosec // It is clamped.
}
