// Package printing lays out the models of package view for a terminal. It fetches nothing.
package printing

import (
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// Layout turns a model into lines that fit a screen. Ages and countdowns are relative to now.
type Layout[M any] func(model M, s screen.Screen, now time.Time) []screen.Line

// Log describes a model in whole sentences, for output that can't be redrawn. The sentences contain
// no ages or countdowns, so that a line changes only when the state does.
type Log[M any] func(model M) []string

// maxNotes is how many explanations follow a table, without -o wide.
const maxNotes = 8

func styleOf(state string) screen.Style {
	switch view.SeverityOf(state) {
	case view.SeverityOK:
		return screen.Good
	case view.SeverityWaiting:
		return screen.Busy
	default:
		return screen.Bad
	}
}

func stateText(state string) screen.Line { return styleOf(state).Text(state) }

func warningLines(w view.Warnings, s screen.Screen) []screen.Line {
	var lines []screen.Line
	for _, warning := range w {
		lines = append(lines, s.Paragraph(screen.Join(" ", screen.Busy.Text("Warning:"), screen.Plain.Text(warning)))...)
	}
	return lines
}

// note is "subject: message", with the subject in the colour of a state.
func note(state, subject, message string) screen.Line {
	return screen.Join(" ", styleOf(state).Text(subject+":"), screen.Plain.Text(message))
}

// notes wraps each note, and limits their number unless the screen is wide.
func notes(s screen.Screen, all []screen.Line) []screen.Line {
	if !s.Wide && len(all) > maxNotes+1 {
		all = append(all[:maxNotes], screen.Faint.Textf("%d more notes come with -o wide.", len(all)-maxNotes))
	}
	return slices.Concat(lists.Map(all, s.Paragraph)...)
}

// readinessBar is a bar followed by "ready/desired".
func readinessBar(ready, desired int64, style screen.Style) screen.Line {
	return screen.Join(" ", screen.Bar(ready, desired, style), screen.Plain.Textf("%d/%d", ready, desired))
}

// countByState counts items by state, the most urgent first: "1 Failing, 2 Ready".
func countByState[T any](items []T, stateOf func(T) string) screen.Line {
	counts := map[string]int{}
	for _, item := range items {
		counts[stateOf(item)]++
	}
	states := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(states, view.CompareStates)
	var parts []screen.Line
	for _, state := range states {
		parts = append(parts, styleOf(state).Textf("%d %s", counts[state], state))
	}
	return screen.Join(", ", parts...)
}

func age(since metav1.Time, now time.Time) string {
	if since.IsZero() {
		return ""
	}
	return duration.HumanDuration(max(0, now.Sub(since.Time)))
}

// countdown is "(deadline in 5m)", or empty if end is nil.
func countdown(what string, end *metav1.Time, now time.Time) screen.Line {
	if end == nil {
		return nil
	}
	return screen.Faint.Textf("(%s in %s)", what, duration.HumanDuration(max(0, end.Sub(now))))
}

// joinPlain joins the words that aren't empty.
func joinPlain(sep string, words ...string) screen.Line {
	return screen.Plain.Text(strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), sep))
}

func shareFraction(s view.Share) screen.Line { return screen.Plain.Text(s.Fraction()) }

// nameWidth is the length of the longest cluster name.
func nameWidth(shares []view.Share) int {
	width := 0
	for _, share := range shares {
		width = max(width, len(share.Name))
	}
	return width
}
