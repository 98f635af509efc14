package cli

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/cli/read"
	"github.com/flotilla-fleet/flotilla/internal/cli/report"
	"github.com/flotilla-fleet/flotilla/internal/cli/screen"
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

// run fails only at the start. Later errors are shown, and it carries on until ctx ends.
func (w *watcher) run(ctx context.Context, hub *read.Hub, load loader) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	changes := hub.Follow()
	r, trouble := load(ctx, hub)
	if trouble != nil {
		return trouble
	}
	// On a terminal, ages advance and the window may be resized.
	var ticks <-chan time.Time
	if w.output.forPeople() && w.output.screen(w.app).Terminal() {
		ticks, w.live = time.Tick(time.Second), &screen.Live{Out: w.Out}
		defer func() {
			if err = errors.Join(err, w.live.Close()); err == nil && trouble == nil {
				err = w.output.print(w.app, r)
			}
		}()
	}
	for {
		if err := w.show(r, trouble); err != nil {
			return err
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
		next, err := load(ctx, hub)
		if ctx.Err() != nil {
			return nil
		}
		r, trouble = next, err
	}
}

func (w *watcher) show(r report.Report, trouble error) error {
	if w.live != nil {
		return w.draw(r, trouble)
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

func (w *watcher) draw(r report.Report, trouble error) error {
	s := w.output.screen(w.app)
	var lines []screen.Line
	if trouble == nil {
		lines = r.Lines(s, time.Now())
	} else {
		for _, line := range errorLines(trouble) {
			lines = slices.Concat(lines, s.Paragraph(line))
		}
	}
	return w.live.Draw(s, lines, []screen.Line{screen.Faint.Text("Watching. Ctrl-C leaves.")})
}
