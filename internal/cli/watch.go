package cli

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// frameGap gathers a burst of changes into one frame.
const frameGap = 250 * time.Millisecond

// watcher shows a report as it changes: in place on a terminal, and otherwise one after another.
type watcher struct {
	*app

	output *output
	live   *screen.Live
	// last identifies what was last printed, off a terminal.
	last    string
	printed bool
}

// reloads yields a report now and after each change, until ctx ends. With ticking it also does so
// every second: on a terminal, ages advance and the window may be resized.
func reloads[R any](ctx context.Context, hub *read.Hub, ticking bool, load func(context.Context, *read.Hub) (R, error)) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		changes := hub.Follow()
		var ticks <-chan time.Time
		if ticking {
			ticks = time.Tick(time.Second)
		}
		for {
			r, err := load(ctx, hub)
			if ctx.Err() != nil || !yield(r, err) {
				return
			}
			rested := time.After(frameGap)
			select {
			case <-changes:
			case <-ticks:
			case <-ctx.Done():
			}
			select {
			case <-rested:
			case <-ctx.Done():
			}
		}
	}
}

func (a *app) newWatcher(o *output) *watcher {
	w := &watcher{app: a, output: o}
	if o.forPeople() && o.screen(a).Terminal() {
		w.live = &screen.Live{Out: a.Out}
	}
	return w
}

// run carries on until ctx ends. Once it has started, it shows an outage and waits for its end.
func (w *watcher) run(ctx context.Context, hub *read.Hub, load loader) (err error) {
	var last view.Report
	started := false
	for r, trouble := range reloads(ctx, hub, w.live != nil, load) {
		if trouble != nil && (!started || !read.IsOutage(trouble)) {
			err = trouble
			break
		}
		if started, last = true, r; trouble != nil {
			last = nil
		}
		if err = w.show(r, trouble); err != nil {
			break
		}
	}
	if w.live == nil {
		return err
	}
	if err = errors.Join(err, w.live.Close()); err != nil || last == nil {
		return err
	}
	return w.output.print(w.app, last)
}

func (w *watcher) show(r view.Report, trouble error) error {
	if w.live != nil {
		return w.draw(r, trouble, "Watching. Ctrl-C leaves.")
	}
	if trouble != nil {
		if w.changed(trouble.Error()) {
			w.complain(trouble)
		}
		return nil
	}
	content, err := json.Marshal(r)
	if err != nil || !w.changed(string(content)) {
		return err
	}
	switch {
	case !w.printed:
	case w.output.format == formatYAML:
		sayf(w.Out, "---")
	case w.output.forPeople():
		sayf(w.Out, "\n--- %s", time.Now().Format(time.TimeOnly))
	}
	w.printed = true
	return w.output.print(w.app, r)
}

func (w *watcher) changed(content string) bool {
	previous := w.last
	w.last = content
	return content != previous
}

func (w *watcher) draw(r view.Report, trouble error, footer string) error {
	s := w.output.screen(w.app)
	var lines []screen.Line
	if trouble == nil {
		lines = r.Lines(s, time.Now())
	} else {
		for _, line := range errorLines(trouble) {
			lines = slices.Concat(lines, s.Paragraph(line))
		}
	}
	return w.live.Draw(s, lines, []screen.Line{screen.Faint.Text(footer)})
}
