package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/internal/cli/edit"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
)

func historyCommand(a *app) *cobra.Command {
	var (
		out output
		id  string
	)
	cmd := a.withRolloutTarget(&cobra.Command{
		Use:   "history KIND/NAME",
		Short: "List the revisions, and what each changed",
		Long: `List the revisions that the hub keeps, oldest first: the last ten, and any other
that is still in use. Returning to a revision moves it to the end.

Each has the times, in UTC, when it became current, was approved or was rolled
back, and the workload's annotation kubernetes.io/change-cause.`,
		Example: `  # What changed, and which clusters run what
  kubectl flotilla rollout history runner/ci -n team

  # One revision in full
  kubectl flotilla rollout history runner/ci -n team --revision 7f9c4`,
	}, func(ctx context.Context, t *rolloutTarget) error {
		history, err := load.History(ctx, t.reader, &t.Workload)
		if err != nil {
			return err
		}
		if id == "" {
			return printModel(a, &out, printing.History, history)
		}
		found, err := history.Find(id)
		if err != nil {
			return err
		}
		return out.encode(a, found.Content)
	})
	out.addTo(cmd, formatWide, formatJSON, formatYAML)
	cmd.Flags().StringVar(&id, "revision", "", "Print the revision with this `ID` in full")
	completeFlag(cmd, "revision", a.completeForWorkload(revisionIDs))
	return cmd
}

func undoCommand(a *app) *cobra.Command {
	var (
		id, cause string
		dryRun    bool
	)
	cmd := a.withRolloutTarget(&cobra.Command{
		Use:   "undo KIND/NAME",
		Short: "Edit a workload back to an earlier revision",
		Long: `Put an earlier revision's fields and overrides back in the spec: those of the
last good revision, or if that is the current one, of the one before it. The
count, placement and rollout settings stay as they are.

The last good revision goes to all clusters at once; any other goes through the
stages. ConfigMaps, Secrets and RemoteYtsaurus objects are not changed back.
If the workload is applied from a file or from Git, revert it there too.`,
		Example: `  # Leave a change that has halted
  kubectl flotilla rollout undo runner/ci -n team

  # See what going further back would change
  kubectl flotilla rollout undo runner/ci --to-revision 7f9c4 --dry-run`,
	}, func(ctx context.Context, t *rolloutTarget) error { return t.undo(ctx, id, cause, dryRun) })
	cmd.Flags().StringVar(&id, "to-revision", "", "The `ID` of the revision, from \"rollout history\"")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "Only say what would change")
	addCauseFlag(cmd, &cause)
	completeFlag(cmd, "to-revision", a.completeForWorkload(revisionIDs))
	return cmd
}

func (t *rolloutTarget) undo(ctx context.Context, id, cause string, dryRun bool) error {
	seen, err := t.writer.Get(ctx, t.query())
	if err != nil {
		return err
	}
	history, err := load.History(ctx, t.reader, &t.Workload)
	if err != nil {
		return err
	}
	to, err := undoTarget(history, seen, id)
	if err != nil {
		return err
	}
	latest := history.Revisions[len(history.Revisions)-1].Content
	inputs := strings.Join(to.Content.ChangedInputs(latest), ", ")
	switch {
	case !matchesRevision(seen, to.Content):
	case inputs != "":
		return fmt.Errorf("revision %s has the same spec, and differs in %s, which undo doesn't edit: change that back instead", to.ID, inputs)
	default:
		printLinef(t.Out, "%s has the spec of revision %s already.", t.Argument(), to.ID)
		return nil
	}

	verb := "would go"
	if !dryRun {
		verb = "goes"
		if _, err := t.writer.ForManifestFields().Change(ctx, t.query(), func(w *unstructured.Unstructured) error {
			if w.GetGeneration() != seen.GetGeneration() && id == "" && !matchesRevision(w, latest) {
				return fmt.Errorf("someone edited %s meanwhile, so nothing was undone\nSee what changed: %s", t.Argument(), t.command("history"))
			}
			edit.SetChangeCause(w, cause)
			return to.Content.Restore(w)
		}); err != nil {
			return err
		}
	}
	printLinef(t.Out, "%s %s back to revision %s.", t.Argument(), verb, to.ID)
	for _, change := range view.SpecChanges(latest, to.Content) {
		printLinef(t.Out, "  %s", change)
	}
	if inputs != "" {
		printLinef(t.ErrOut, "Warning: %s changed since then, which undo doesn't reverse. So this makes a new revision, which goes through the stages.", inputs)
	}
	t.printNextStep(dryRun)
	return nil
}

func undoTarget(h *view.History, workload *unstructured.Unstructured, id string) (*view.Revision, error) {
	last := len(h.Revisions) - 1
	if id != "" {
		return h.Find(id)
	}
	for i := range last {
		if h.Revisions[i].LastGood {
			return &h.Revisions[i], nil
		}
	}
	switch {
	case last >= 0 && !matchesRevision(workload, h.Revisions[last].Content):
		// The edit to undo never became a revision, for example because the hub refused it.
		return &h.Revisions[last], nil
	case last > 0:
		return &h.Revisions[last-1], nil
	default:
		return nil, fmt.Errorf("%s has no earlier revision to go back to: edit it, or delete it", view.Argument(h.WorkloadReference))
	}
}

// matchesRevision reports whether restoring a revision would leave the workload unchanged. It compares decoded
// workloads, so the quantities 1000m and 1 are equal.
func matchesRevision(workload *unstructured.Unstructured, content *revision.Content) bool {
	kind, _ := kinds.Named(content.Workload.Kind)
	restored := workload.DeepCopy()
	if content.Restore(restored) != nil {
		return false
	}
	before, err := kind.Decode(workload)
	after, _ := kind.Decode(restored)
	return err == nil && equality.Semantic.DeepEqual(before, after)
}
