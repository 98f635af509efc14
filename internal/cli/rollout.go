package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/cli/edit"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

func init() { register(rolloutCommand) }

func rolloutCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rollout",
		GroupID: groupChange,
		Short:   "Follow, approve, pause or undo a change, or restart pods",
		Long: `A change to a workload is a new revision. It goes stage by stage, a few clusters
at a time, and stops at a cluster where it doesn't turn ready in time.`,
		Example: `  # Deploy in a pipeline, and go back if that fails
  kubectl apply -f ci.yaml
  kubectl flotilla rollout status runner/ci ||
    kubectl flotilla rollout undo runner/ci`,
	}
	return withVerbs(cmd, "rollout status runner/ci",
		rolloutStatusCommand(a), historyCommand(a), approveCommand(a), pauseCommand(a), resumeCommand(a), restartCommand(a), undoCommand(a))
}

// withVerbs gives cmd its subcommands. example is a command line for a user who has left the verb out.
func withVerbs(cmd *cobra.Command, example string, verbs ...*cobra.Command) *cobra.Command {
	cmd.SuggestionsMinimumDistance = 2
	// Without RunE, cobra answers a misspelt subcommand with the help and exit code 0.
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		typed := cmd.Name() + " " + args[0]
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return usageErrorf("unknown command %q: did you mean %q?", typed, cmd.Name()+" "+near[0])
		}
		return usageErrorf("unknown command %q: the verb comes first, as in %q", typed, example)
	}
	cmd.AddCommand(verbs...)
	return cmd
}

// rolloutTarget is the workload that a rollout command acts on, as it was when the command started.
type rolloutTarget struct {
	*app
	view.Workload

	reader *read.Hub
	writer *edit.Hub
}

// withRolloutTarget makes cmd take one workload as its argument, and passes the workload to run.
func (a *app) withRolloutTarget(cmd *cobra.Command, run func(context.Context, *rolloutTarget) error) *cobra.Command {
	cmd.DisableFlagsInUseLine = true
	cmd.ValidArgsFunction = a.completeWorkloads(new(false))
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var scope view.Scope
		if scope.Kinds, scope.Name, err = parseWorkloads(args); err != nil {
			return err
		}
		if scope.Name == "" {
			return usageErrorf("rollout %s takes one workload, as in runner/ci", cmd.Name())
		}
		targets, err := a.rolloutTargets(cmd.Context(), scope)
		if err != nil {
			return err
		}
		return run(cmd.Context(), targets[0])
	}
	return cmd
}

// rolloutTargets loads at least one workload of the user's namespace for each scope. A name must match exactly one.
func (a *app) rolloutTargets(ctx context.Context, scopes ...view.Scope) (targets []*rolloutTarget, err error) {
	namespace, err := a.namespace()
	if err != nil {
		return nil, err
	}
	reader, err := a.reader()
	if err != nil {
		return nil, err
	}
	writer, err := a.writer()
	if err != nil {
		return nil, err
	}
	for _, scope := range scopes {
		scope.Namespace = namespace
		found, err := load.Workloads(ctx, reader, scope)
		switch {
		case err != nil:
		case scope.Name != "":
			_, err = found.One()
		case len(found.Workloads) == 0:
			err = fmt.Errorf("no workload matches %s", scope.Namespaces())
		}
		if err != nil {
			return nil, err
		}
		if scope.Name == "" {
			for _, warning := range found.Warnings {
				printLinef(a.ErrOut, "Warning: %s", warning)
			}
		}
		for _, w := range found.Workloads {
			if !slices.ContainsFunc(targets, func(t *rolloutTarget) bool { return t.UID == w.UID }) {
				targets = append(targets, &rolloutTarget{app: a, Workload: w, reader: reader, writer: writer})
			}
		}
	}
	return targets, nil
}

func (t *rolloutTarget) query() read.Query { return load.WorkloadQuery(t.WorkloadReference) }

// command returns a rollout command line for this workload, ready to paste.
func (t *rolloutTarget) command(verb string) string {
	return fmt.Sprintf("kubectl flotilla rollout %s %s -n %s", verb, t.Argument(), t.Namespace)
}

func (t *rolloutTarget) loadRollout(ctx context.Context, hub *read.Hub) (*view.Rollout, error) {
	return load.Rollout(ctx, hub, t.WorkloadReference)
}

func rolloutStatusCommand(a *app) *cobra.Command {
	var (
		timeout timeoutFlag
		out     output
		watch   bool
	)
	cmd := a.withRolloutTarget(&cobra.Command{
		Use:   "status KIND/NAME",
		Short: "Follow a rollout to its end",
		Long: `Show a rollout's stages and clusters until it is complete.

The exit code is 0 once the revision is ready on every live cluster. It is 3 if
the rollout halts or is rolled back, if the hub refuses the spec, or at
--timeout. A pause, a soak or a wait for approval is waited out.`,
		Example: `  # Wait for a change, for at most an hour
  kubectl flotilla rollout status runner/ci -n team --timeout 1h

  # Look once
  kubectl flotilla rollout status runner/ci -n team --watch=false`,
	}, func(ctx context.Context, t *rolloutTarget) error {
		if watch {
			return timeout.withTimeout(ctx, func(ctx context.Context) error {
				return waitFor(ctx, a, &out, printing.Rollout, printing.RolloutLog, t.loadRollout)
			})
		}
		r, err := t.loadRollout(ctx, t.reader)
		if err != nil {
			return err
		}
		if err := printModel(a, &out, printing.Rollout, r); err != nil {
			return err
		}
		if over, err := r.Outcome(); over && err != nil {
			return exitError{exitNotReady, err}
		}
		return nil
	})
	timeout.addTo(cmd)
	out.addTo(cmd, formatWide, formatJSON, formatYAML)
	cmd.Flags().BoolVarP(&watch, "watch", "w", true, "Wait until the rollout ends")
	return cmd
}
