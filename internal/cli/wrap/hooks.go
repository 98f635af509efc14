package wrap

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
)

// HookPolicy says what happens to Helm hooks other than tests. Without a policy, they are refused.
type HookPolicy string

const (
	// HooksDrop leaves the hooks out.
	HooksDrop HookPolicy = "drop"
	// HooksEachCluster carries install and upgrade hooks as ordinary objects, and leaves out the others.
	HooksEachCluster HookPolicy = "each-cluster"
)

const hookAnnotation = "helm.sh/hook"

var (
	annotationsPath = []string{"metadata", "annotations"}
	hookAnnotations = []string{hookAnnotation, "helm.sh/hook-weight", "helm.sh/hook-delete-policy", "helm.sh/hook-output-log-policy"}

	testEvents    = []string{"test", "test-success", "test-failure"}
	installEvents = []string{"pre-install", "post-install", "crd-install"}
	upgradeEvents = []string{"pre-upgrade", "post-upgrade"}
)

// hookEvents reads the annotation as Helm does. It is empty for an ordinary object.
func hookEvents(d *manifest.Document) []string {
	annotation := strings.ToLower(stringAt(d.Object.Object, "metadata", "annotations", hookAnnotation))
	return strings.Fields(strings.ReplaceAll(annotation, ",", " "))
}

func isHook(d *manifest.Document) bool { return len(hookEvents(d)) > 0 }

func isTestHook(d *manifest.Document) bool {
	return isHook(d) && !slices.ContainsFunc(hookEvents(d), func(event string) bool { return !slices.Contains(testEvents, event) })
}

func runsOn(d *manifest.Document, events []string) bool {
	return slices.ContainsFunc(hookEvents(d), func(event string) bool { return slices.Contains(events, event) })
}

func (w *wrapper) applyHookPolicy() error {
	w.drop("Helm runs test hooks only for \"helm test\"", isTestHook)
	switch hooks := w.matching(isHook); {
	case len(hooks) == 0:
	case w.options.Hooks == HooksDrop:
		w.drop("--hooks=drop leaves out every Helm hook", isHook)
	case w.options.Hooks == HooksEachCluster:
		w.carryHooks()
	default:
		var lines strings.Builder
		for _, d := range hooks {
			fmt.Fprintf(&lines, "\n  %s: %s (%s)", d.Place("metadata.name"), keyOf(d), strings.Join(hookEvents(d), ", "))
		}
		return fmt.Errorf("the input has Helm hooks, which Helm runs once for a release, and a fleet has many clusters:%s\n"+
			"Give --hooks=each-cluster to run install and upgrade hooks on each cluster, or --hooks=drop to leave them out", &lines)
	}
	return nil
}

func (w *wrapper) carryHooks() {
	w.drop("only install and upgrade hooks can run, not those for a deletion or a rollback", func(d *manifest.Document) bool {
		return isHook(d) && !runsOn(d, installEvents) && !runsOn(d, upgradeEvents)
	})
	hooks := w.matching(isHook)
	if len(hooks) > 0 {
		w.notef("Kept the hooks %s. Each cluster applies them with the other objects, not before or after them. A Job runs once there, and again if it changes.", list(hooks))
	}
	if early := w.matching(func(d *manifest.Document) bool { return isHook(d) && !runsOn(d, installEvents) }); len(early) > 0 {
		w.notef("Helm would run %s only for an upgrade. Here that also happens when a cluster first gets the workload.", list(early))
	}
	// Remove the annotations: nothing reads them after this, and a chart may also ship the same object without them.
	for _, d := range hooks {
		removeKeys(d.Object.Object, annotationsPath, hookAnnotations)
	}
}
