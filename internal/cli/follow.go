package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

const maxLogLine = 2048

// patience is the flag --timeout of a command that waits for what may rightly take hours.
type patience struct{ timeout time.Duration }

func (p *patience) addTo(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&p.timeout, "timeout", 0, "Stop waiting after this long, with exit code 3; 0 waits for ever")
}

// bound calls work with a context that ends at the timeout, if there is one.
func (p *patience) bound(ctx context.Context, work func(context.Context) error) error {
	if p.timeout == 0 {
		return work(ctx)
	}
	return (&waitFlags{timeout: p.timeout}).bound(ctx, work)
}

// follow shows progress until it is over or ctx ends, and then prints the last report and returns
// it. A terminal is redrawn meanwhile; elsewhere, each piece of news is a line on standard error.
func follow[P view.Progress](ctx context.Context, a *app, o *output, load func(context.Context, *read.Hub) (P, error)) (last P, err error) {
	hub, err := a.hub()
	if err != nil {
		return last, err
	}
	f := follower{watcher: a.newWatcher(o)}
	var loaded, over bool
	var outcome error
	for r, trouble := range reloads(ctx, hub, f.live != nil, load) {
		switch {
		case trouble == nil:
			last, loaded = r, true
			over, outcome = r.Outcome()
		case !loaded || !read.IsOutage(trouble):
			err = trouble
		default:
			outcome = trouble
		}
		if err == nil && !over {
			err = f.show(r, trouble)
		}
		if err != nil || over {
			break
		}
	}
	if f.live != nil {
		err = errors.Join(err, f.live.Close())
	}
	switch {
	case err != nil:
		return last, err
	case !loaded:
		return last, ctx.Err()
	case len(f.logged) > 0:
		sayf(a.ErrOut, "")
	}
	if !over {
		outcome = fmt.Errorf("timed out: %w", outcome)
	}
	if err := o.print(a, last); err != nil || outcome == nil {
		return last, err
	}
	return last, exitError{exitNotReady, outcome}
}

type follower struct {
	*watcher

	logged []string
}

func (f *follower) show(r view.Progress, trouble error) error {
	if f.live != nil {
		return f.draw(r, trouble, "Ctrl-C stops watching. The hub carries on.")
	}
	var log []string
	if trouble == nil {
		log = r.Log()
	} else {
		log = []string{"Can't read from the hub; trying again: " + trouble.Error()}
	}
	for _, line := range log {
		if !slices.Contains(f.logged, line) {
			sayf(f.ErrOut, "%s %s", time.Now().Format(time.TimeOnly), text.Line(line, maxLogLine))
		}
	}
	f.logged = log
	return nil
}
