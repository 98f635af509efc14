package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// logTail times the whole command, from the start of kubectl to its exit.
func (t *three) logTail(ctx context.Context) error {
	if t.release != nil {
		return nil
	}
	t.say("Log tails")
	var times []time.Duration
	for _, key := range numbered(tenant, "single", samples) {
		start := time.Now()
		out, err := t.fleet.Kubectl(ctx, "", "flotilla", "logs", "workerpool/"+key.Name, "--namespace", key.Namespace, "--tail", "10")
		times = append(times, time.Since(start))
		if err == nil && !strings.Contains(out, "simulated") {
			err = fmt.Errorf("the log of %s is %q", key, out)
		}
		if err := errors.Join(err, pause(ctx, settle)); err != nil {
			return err
		}
	}
	t.table.add(figure{"A log's tail, slowest of 20", milliseconds(slices.Max(times)), "ms", new(1000.0), fmt.Sprintf("p50 %.0f ms", milliseconds(percentile(times, 50)))})
	return nil
}
