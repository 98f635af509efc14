package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/edit"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// hubObserveTimeout is how long a running hub may take to observe an edit.
const hubObserveTimeout = 30 * time.Second

func approveCommand(a *app) *cobra.Command {
	var stage, revision string
	cmd := a.withRolloutTarget(&cobra.Command{
		Use:   "approve KIND/NAME",
		Short: "Let a stage that waits for approval start",
		Long: `Approve one stage of the current revision: the one that waits, or with --stage a
later one in advance. No other stage and no later revision is approved by it.`,
		Example: `  # Let the waiting stage start
  kubectl flotilla rollout approve runner/ci -n team

  # Only if nobody has changed the workload since you tested it
  kubectl flotilla rollout approve runner/ci --revision 7f9c4 --stage us`,
	}, func(ctx context.Context, t *rolloutTarget) error {
		approved, err := t.stageToApprove(stage, revision)
		if err != nil {
			return err
		}
		if _, err := t.writer.Change(ctx, t.query(), edit.Annotate(v1alpha1.AnnotationApprove, t.Revision+"/"+approved)); err != nil {
			return err
		}
		printLinef(a.Out, "Approved stage %s of revision %s.\nTo follow it: %s", approved, t.Revision, t.command("status"))
		return nil
	})
	cmd.Flags().StringVar(&stage, "stage", "", "The `name` of the stage, if not the one that waits")
	cmd.Flags().StringVar(&revision, "revision", "", "Fail unless this `ID` is the current revision's")
	completeFlag(cmd, "stage", a.completeForWorkload(stageNames))
	completeFlag(cmd, "revision", a.completeForWorkload(currentRevision))
	return cmd
}

func (t *rolloutTarget) stageToApprove(stage, revision string) (string, error) {
	r := t.Rollout
	switch {
	case r == nil || t.State == view.StatePending:
		return "", fmt.Errorf("%s has no rollout to approve yet: %s", t.Argument(), t.Message)
	case !strings.HasPrefix(t.Revision, revision):
		return "", fmt.Errorf("the current revision is %s, not %s, so nothing was approved\nSee what changed: %s", t.Revision, revision, t.command("history"))
	case r.LastGoodRevision == t.Revision:
		return "", fmt.Errorf("revision %s is rolled out, so there is nothing to approve", t.Revision)
	case stage == "" && r.Phase != v1alpha1.RolloutAwaitingApproval:
		return "", fmt.Errorf("no stage waits for approval: the rollout is %s. %s\nTo approve a later stage in advance, give --stage", r.Phase, r.Message)
	}
	var known []string
	for _, s := range r.Stages {
		known = append(known, s.Name)
	}
	if stage != "" && !slices.Contains(known, stage) {
		return "", fmt.Errorf("%s has no stage %q: use one of %s", t.Argument(), stage, strings.Join(known, ", "))
	}
	return cmp.Or(stage, r.Stage), nil
}

func pauseCommand(a *app) *cobra.Command {
	return a.withRolloutTarget(&cobra.Command{
		Use:   "pause KIND/NAME",
		Short: "Keep every cluster on the revision that it has",
		Long: `Set spec.rollout.paused. No further cluster takes a new revision, and the
deadline stops. Scaling, moves and failover go on.`,
		Example: `  # Hold a change while you look at it
  kubectl flotilla rollout pause runner/ci -n team`,
	}, func(ctx context.Context, t *rolloutTarget) error {
		changed, err := t.setPaused(ctx, true)
		if err != nil {
			return err
		}
		state := "is paused already"
		if changed {
			state = "is paused: every cluster keeps the revision that it has"
		}
		printLinef(a.Out, "%s %s.\nTo go on: %s", t.Argument(), state, t.command("resume"))
		return nil
	})
}

func resumeCommand(a *app) *cobra.Command {
	return a.withRolloutTarget(&cobra.Command{
		Use:   "resume KIND/NAME",
		Short: "Go on with a paused rollout, or retry a failed one",
		Long: `Clear spec.rollout.paused. The deadline starts afresh.

A rollout that has halted or been rolled back is tried again, with the same
revision. That suits a fault outside the workload, such as a registry's outage.`,
		Example: `  # Go on after a pause
  kubectl flotilla rollout resume runner/ci -n team`,
	}, func(ctx context.Context, t *rolloutTarget) error {
		failed := t.RolloutFailed()
		if failed {
			if err := t.pauseUntilObserved(ctx); err != nil {
				return err
			}
		}
		switch changed, err := t.setPaused(ctx, false); {
		case err != nil:
			return err
		case failed:
			printLinef(a.Out, "%s tries revision %s again.\nTo follow it: %s", t.Argument(), t.Revision, t.command("status"))
		case changed:
			printLinef(a.Out, "%s is resumed.\nTo follow it: %s", t.Argument(), t.command("status"))
		default:
			printLinef(a.Out, "%s isn't paused.", t.Argument())
		}
		return nil
	})
}

// pauseUntilObserved pauses the rollout, and waits until the hub has observed the pause. This is how a failed
// rollout is retried: the hub clears the failure when a pause ends.
func (t *rolloutTarget) pauseUntilObserved(ctx context.Context) error {
	if _, err := t.setPaused(ctx, true); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, hubObserveTimeout)
	defer cancel()
	for r, err := range reloads(ctx, t.reader, false, t.loadRollout) {
		switch {
		case err == nil && r.State != view.StatePending:
			return nil
		case err != nil && !read.IsTransient(err):
			return fmt.Errorf("%s is left paused: %w", t.Argument(), err)
		}
	}
	return fmt.Errorf("the hub doesn't answer, so %s is left paused: run this again once the hub runs", t.Argument())
}

func (t *rolloutTarget) setPaused(ctx context.Context, paused bool) (changed bool, err error) {
	return t.writer.Change(ctx, t.query(), func(w *unstructured.Unstructured) error {
		if is, _, _ := unstructured.NestedBool(w.Object, "spec", "rollout", "paused"); is == paused {
			return nil
		}
		return unstructured.SetNestedField(w.Object, paused, "spec", "rollout", "paused")
	})
}
