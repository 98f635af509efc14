package cli

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// minReloadInterval turns a burst of changes into one reload.
const minReloadInterval = 250 * time.Millisecond

// reloads yields a model now and after each change, until ctx ends. With everySecond it also yields
// once a second, because on a terminal ages advance and the window may be resized.
func reloads[M any](ctx context.Context, hub *read.Hub, everySecond bool, fetch loader[M]) iter.Seq2[M, error] {
	return func(yield func(M, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		changes := hub.EnableWatches()
		var ticks <-chan time.Time
		if everySecond {
			ticks = time.Tick(time.Second)
		}
		for {
			model, err := fetch(ctx, hub)
			if ctx.Err() != nil || !yield(model, err) {
				return
			}
			earliest := time.After(minReloadInterval)
			select {
			case <-changes:
			case <-ticks:
			case <-ctx.Done():
			}
			select {
			case <-earliest:
			case <-ctx.Done():
			}
		}
	}
}

// watcher shows a model as it changes. It redraws a terminal, and elsewhere prints each version in turn.
type watcher[M any] struct {
	*app

	output *output
	layout printing.Layout[M]
	// live is nil unless the output is a terminal that can be redrawn.
	live *screen.Live
	// last is the JSON or the error that was last printed, when live is nil.
	last    string
	printed bool
}

func newWatcher[M any](a *app, o *output, layout printing.Layout[M]) *watcher[M] {
	w := &watcher[M]{app: a, output: o, layout: layout}
	if o.humanReadable() && o.screen(a).Terminal() {
		w.live = &screen.Live{Out: a.Out}
	}
	return w
}

// run watches until ctx ends. After the first successful load, it shows a transient error and keeps trying.
func (w *watcher[M]) run(ctx context.Context, hub *read.Hub, fetch loader[M]) (err error) {
	var last M
	var started, lastIsValid bool
	for model, loadErr := range reloads(ctx, hub, w.live != nil, fetch) {
		if loadErr != nil && (!started || !read.IsTransient(loadErr)) {
			err = loadErr
			break
		}
		started, last, lastIsValid = true, model, loadErr == nil
		if err = w.update(model, loadErr); err != nil {
			break
		}
	}
	if w.live == nil {
		return err
	}
	// Closing the live screen erases it, so print the last model again.
	if err = errors.Join(err, w.live.Close()); err != nil || !lastIsValid {
		return err
	}
	return printModel(w.app, w.output, w.layout, last)
}

func (w *watcher[M]) update(model M, loadErr error) error {
	if w.live != nil {
		return w.draw(model, loadErr, "Watching. Ctrl-C leaves.")
	}
	if loadErr != nil {
		if w.changed(loadErr.Error()) {
			w.printError(loadErr)
		}
		return nil
	}
	content, err := json.Marshal(model)
	if err != nil || !w.changed(string(content)) {
		return err
	}
	switch {
	case !w.printed:
	case w.output.format == formatYAML:
		printLinef(w.Out, "---")
	case w.output.humanReadable():
		printLinef(w.Out, "\n--- %s", time.Now().Format(time.TimeOnly))
	}
	w.printed = true
	return printModel(w.app, w.output, w.layout, model)
}

func (w *watcher[M]) changed(content string) bool {
	previous := w.last
	w.last = content
	return content != previous
}

// draw redraws the terminal with the model, or with loadErr if that isn't nil.
func (w *watcher[M]) draw(model M, loadErr error, footer string) error {
	s := w.output.screen(w.app)
	var lines []screen.Line
	if loadErr == nil {
		lines = w.layout(model, s, time.Now())
	} else {
		for _, line := range errorLines(loadErr) {
			lines = slices.Concat(lines, s.Paragraph(line))
		}
	}
	return w.live.Draw(s, lines, []screen.Line{screen.Faint.Text(footer)})
}
