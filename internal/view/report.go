// Package view gathers what the plugin shows, and words it. Each report is also its own JSON.
package view

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// Report is something to show.
type Report interface {
	// Lines words it for people.
	Lines(s screen.Screen, now time.Time) []screen.Line
}

// Checked is a Report that can be passed or failed.
type Checked interface {
	Report
	// Check is nil only if the report shows something, is complete, and all in it is ready.
	Check() error
}

// Progress is a Report on something that ends.
type Progress interface {
	Report
	// Log gives the state as whole sentences with no clock in them, so that only news differs.
	Log() []string
	// Outcome reports whether there is no more to wait for. The error says why it failed, or
	// while it isn't over, what is awaited.
	Outcome() (over bool, err error)
}

// States that the plugin names itself. The others are the reasons of Ready conditions.
const (
	// StatePending means that the hub hasn't acted on an object's present spec.
	StatePending = "Pending"
	// StateUnreadable means that its status doesn't decode.
	StateUnreadable = "Unreadable"

	stateReady = v1alpha1.ReasonReady
)

// Warnings are reasons to doubt a report.
type Warnings []string

func (w Warnings) lines(s screen.Screen) []screen.Line {
	var lines []screen.Line
	for _, warning := range w {
		lines = append(lines, s.Paragraph(screen.Join(" ", screen.Busy.Text("Warning:"), screen.Plain.Text(warning)))...)
	}
	return lines
}

// check passes a report with no warnings that shows total things, of which none is unready.
func (w Warnings) check(noun string, total int, unready []string) error {
	switch {
	case len(unready) > 0:
		return fmt.Errorf("not ready: %s", text.List(unready))
	case total == 0:
		return fmt.Errorf("there is no %s to check", noun)
	case len(w) > 0:
		return fmt.Errorf("can't tell whether all is ready. %s", w[0])
	}
	return nil
}

// hubWarnings covers the one silence that no status can admit: the hub's own.
func hubWarnings(ctx context.Context, hub *read.Hub) Warnings {
	found, err := read.List[read.Object[appsv1.DeploymentStatus]](ctx, hub, read.HubDeployment)
	if err != nil || (len(found) > 0 && found[0].Status.AvailableReplicas > 0) {
		return nil
	}
	return Warnings{"The hub has no ready pod, so this may be out of date. See: kubectl get pods -n " + names.HubNamespace}
}

// severity is lowest for the states that most need someone.
func severity(state string) int {
	switch state {
	case stateReady, v1alpha1.ReasonPlaced, stateUpdated, stateBalanced, string(v1alpha1.RolloutComplete):
		return 3
	case StatePending, v1alpha1.ReasonProgressing, v1alpha1.ReasonMoving, v1alpha1.ReasonRemoving,
		v1alpha1.ReasonNeverJoined, v1alpha1.ReasonNothingMatches, v1alpha1.ReasonAwaitingApproval, v1alpha1.ReasonPaused,
		string(v1alpha1.RolloutSoaking), v1alpha1.ReasonFailedOver, v1alpha1.ReasonSpilled, stateStaying, stateUpdating, stateWaiting:
		return 2
	case v1alpha1.ReasonSilent, v1alpha1.ReasonClusterSilent:
		return 1
	default:
		return 0
	}
}

func styleOf(state string) screen.Style {
	return [...]screen.Style{screen.Bad, screen.Bad, screen.Busy, screen.Good}[severity(state)]
}

func stateText(state string) screen.Line { return styleOf(state).Text(state) }

// readiness is a bar and its figures.
func readiness(ready, desired int64, style screen.Style) screen.Line {
	return screen.Join(" ", screen.Bar(ready, desired, style), screen.Plain.Textf("%d/%d", ready, desired))
}

// tally counts items by state, worst first: "1 Failing, 2 Ready".
func tally[T any](items []T, stateOf func(T) string) screen.Line {
	counts := map[string]int{}
	for _, item := range items {
		counts[stateOf(item)]++
	}
	states := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(states, func(a, b string) int { return severity(a) - severity(b) })
	var parts []screen.Line
	for _, state := range states {
		parts = append(parts, styleOf(state).Textf("%d %s", counts[state], state))
	}
	return screen.Join(", ", parts...)
}

// groups splits items by key, in the order in which the keys first appear.
func groups[T any](items []T, key func(T) string) [][]T {
	var all [][]T
	index := map[string]int{}
	for _, item := range items {
		k := key(item)
		if _, ok := index[k]; !ok {
			index[k], all = len(all), append(all, nil)
		}
		all[index[k]] = append(all[index[k]], item)
	}
	return all
}

func collect[T, R any](items []T, of func(T) R) []R {
	results := make([]R, len(items))
	for i, item := range items {
		results[i] = of(item)
	}
	return results
}

func age(since metav1.Time, now time.Time) string {
	if since.IsZero() {
		return ""
	}
	return duration.HumanDuration(max(0, now.Sub(since.Time)))
}

func counted(n int, noun string) string { return text.Count(n, noun) }

// plain joins the words that aren't empty.
func plain(sep string, words ...string) screen.Line {
	return screen.Plain.Text(strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), sep))
}
