package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/cli/edit"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

func init() { register(drainCommand) }

func drainCommand(a *app) *cobra.Command {
	var (
		selection clusterSelection
		timeout   timeoutFlag
		out       output
		wait      bool
	)
	cmd := &cobra.Command{
		Use:     "drain NAME...",
		GroupID: groupMaintain,
		Short:   "Move every replica off a cluster",
		Long: `Move a cluster's replicas to other clusters, and show what is left and why.

A replica stops only once its replacement is ready. One with nowhere to go stays
until there is a place. The command ends when the last pod has finished its work
and gone, and then names other pods that are left in the workloads' namespaces.
Workloads that tolerate the drain aren't waited for.
A ManifestWorkload whose spec.volumes is Pinned never moves, and blocks a drain.

This adds the taint flotilla.dev/drain:NoSelect to the RemoteCluster, and the
hub does the rest: stopping this command doesn't stop the drain, and running it
again only watches. "uncordon" ends it.`,
		Example: `  # Empty eu-1 for an upgrade, and put it back afterwards
  kubectl flotilla drain eu-1
  kubectl flotilla uncordon eu-1

  # Empty a region in a script, and fail if that takes too long
  kubectl flotilla drain -l region=eu --timeout 30m`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return timeout.withTimeout(cmd.Context(), func(ctx context.Context) error {
				clusters, err := selection.resolve(ctx, a, args)
				if err != nil {
					return err
				}
				if err := a.startDrain(ctx, clusters...); err != nil || !wait {
					return err
				}
				return a.awaitDrain(ctx, &out, clusters...)
			})
		},
	}
	selection.addTo(a, cmd)
	timeout.addTo(cmd)
	out.addTo(cmd, formatWide, formatJSON, formatYAML)
	cmd.Flags().BoolVar(&wait, "wait", true, "Wait until the replicas have moved")
	return cmd
}

// startDrain taints the clusters. It is safe to repeat.
func (a *app) startDrain(ctx context.Context, clusters ...string) error {
	hub, err := a.reader()
	if err != nil {
		return err
	}
	// The warnings come first, because a move may be over in a moment. Draining needs no right to read what they are made from.
	warnings, _ := load.ClaimWarnings(ctx, hub, clusters)
	for _, warning := range warnings {
		printLinef(a.ErrOut, "Warning: %s", warning)
	}
	t := taintChange{edit.Drain, "is marked for draining.", "is marked for draining already."}
	return a.taint(ctx, clusters, t, func(line string) { printLinef(a.ErrOut, "%s", line) })
}

// awaitDrain shows progress until every share that can move has moved. At ctx's deadline it fails with exit code 3.
func (a *app) awaitDrain(ctx context.Context, out *output, clusters ...string) error {
	return waitFor(ctx, a, out, printing.Drain, printing.DrainLog, func(ctx context.Context, hub *read.Hub) (*view.Drain, error) {
		return load.Drain(ctx, hub, clusters)
	})
}
