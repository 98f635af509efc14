package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

const maxLogLine = 2048

// timeoutFlag is --timeout for an operation that may take hours. The default is no limit.
type timeoutFlag struct{ limit time.Duration }

func (p *timeoutFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&p.limit, "timeout", 0, "Stop waiting after this long, with exit code 3; 0 waits for ever")
}

// withTimeout calls work with a context that ends at the timeout, if there is one.
func (p *timeoutFlag) withTimeout(ctx context.Context, work func(context.Context) error) error {
	if p.limit == 0 {
		return work(ctx)
	}
	return (&waitFlags{timeout: p.limit}).withTimeout(ctx, work)
}

// operation is the model of something that ends, such as a rollout or a drain.
type operation interface {
	// Outcome reports whether the operation has ended. The error says why it failed or, if it
	// hasn't ended, what it waits for.
	Outcome() (over bool, err error)
}

// waitFor shows an operation's progress until it ends or ctx does, and then prints the last model.
// Meanwhile it redraws a terminal. Elsewhere it writes each new line of the log to standard error.
func waitFor[M operation](ctx context.Context, a *app, o *output, layout printing.Layout[M], log printing.Log[M], fetch loader[M]) error {
	hub, err := a.reader()
	if err != nil {
		return err
	}
	p := progress[M]{watcher: newWatcher(a, o, layout), log: log}
	var (
		last         M
		loaded, over bool
		outcome      error
	)
	for model, loadErr := range reloads(ctx, hub, p.live != nil, fetch) {
		switch {
		case loadErr == nil:
			last, loaded = model, true
			over, outcome = model.Outcome()
		case !loaded || !read.IsTransient(loadErr):
			err = loadErr
		default:
			outcome = loadErr
		}
		if err == nil && !over {
			err = p.update(model, loadErr)
		}
		if err != nil || over {
			break
		}
	}
	if p.live != nil {
		err = errors.Join(err, p.live.Close())
	}
	switch {
	case err != nil:
		return err
	case !loaded:
		return ctx.Err()
	case len(p.logged) > 0:
		printLinef(a.ErrOut, "")
	}
	if !over {
		outcome = fmt.Errorf("timed out: %w", outcome)
	}
	if err := printModel(a, o, layout, last); err != nil || outcome == nil {
		return err
	}
	return exitError{exitNotReady, outcome}
}

// progress shows an operation that hasn't ended yet.
type progress[M any] struct {
	*watcher[M]

	log printing.Log[M]
	// logged is the previous log, whose lines aren't repeated.
	logged []string
}

func (p *progress[M]) update(model M, loadErr error) error {
	if p.live != nil {
		return p.draw(model, loadErr, "Ctrl-C stops watching. The hub carries on.")
	}
	var lines []string
	if loadErr == nil {
		lines = p.log(model)
	} else {
		lines = []string{"Can't read from the hub; trying again: " + loadErr.Error()}
	}
	for _, line := range lines {
		if !slices.Contains(p.logged, line) {
			printLinef(p.ErrOut, "%s %s", time.Now().Format(time.TimeOnly), text.Line(line, maxLogLine))
		}
	}
	p.logged = lines
	return nil
}
