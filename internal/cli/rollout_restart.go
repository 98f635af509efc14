package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/internal/cli/edit"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

func restartCommand(a *app) *cobra.Command {
	var flags changeFlags
	cmd := &cobra.Command{
		Use:   "restart KIND/NAME...",
		Short: "Replace a workload's pods, stage by stage",
		Long: `Set spec.restartedAt. That makes a new revision, which goes through the stages
and approvals, and stops at a cluster where the new pods don't turn ready.
Applying the workload's manifest again restarts nothing.

Of a ManifestWorkload, every Deployment, StatefulSet and DaemonSet restarts.`,
		Example: `  # Restart one workload, and say why
  kubectl flotilla rollout restart runner/ci --change-cause "new CA bundle"

  # Restart all of an app
  kubectl flotilla rollout restart -l app=shop -n team`,
		ValidArgsFunction: a.completeWorkloads(new(false)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.each(cmd.Context(), a, args, func(t *rolloutTarget) error { return t.restart(cmd.Context(), &flags) })
		},
	}
	flags.addTo(cmd)
	return cmd
}

func (t *rolloutTarget) restart(ctx context.Context, flags *changeFlags) error {
	dryRun := bool(flags.dryRun)
	_, err := t.writer.ChangeStrictly(ctx, t.query(), dryRun, func(w *unstructured.Unstructured) error {
		if err := t.checkRestart(w); err != nil {
			return err
		}
		edit.SetChangeCause(w, flags.cause)
		return edit.Restart(w, time.Now())
	})
	// The API server has no cause of its own for an unknown field.
	if err != nil && strings.Contains(err.Error(), `unknown field "spec.restartedAt"`) {
		return fmt.Errorf("the hub is too old to restart a workload: %q upgrades it", "kubectl flotilla install")
	} else if err != nil {
		return err
	}
	verb := "restarts"
	if dryRun {
		verb = "would restart"
	}
	printLinef(t.Out, "%s %s through its rollout.", t.Argument(), verb)
	switch r := t.Rollout; {
	case r != nil && r.LastGoodRevision != "" && t.Revision != "" && r.LastGoodRevision != t.Revision:
		printLinef(t.ErrOut, "Warning: the rollout of revision %s is %s. The restart includes that change, and starts again from the first stage.", t.Revision, r.Phase)
	case t.Stalled:
		printLinef(t.ErrOut, "Warning: it is stalled, which may hold up the restart. %s", text.Line(t.Message, len(t.Message)))
	}
	t.printNextStep(dryRun)
	return nil
}

func (t *rolloutTarget) checkRestart(object *unstructured.Unstructured) error {
	w, err := t.kind().Decode(object)
	if err != nil {
		return err
	}
	if r := w.FleetSpec().Rollout; r != nil && r.Paused {
		return fmt.Errorf("a paused workload can't be restarted\nFirst run: %s", t.command("resume"))
	}
	fields, err := t.kind().Fields(w)
	if err != nil {
		return err
	}
	return t.kind().CheckRestart(fields)
}
