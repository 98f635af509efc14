package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

func init() { register(statusCommand) }

func statusCommand(a *app) *cobra.Command {
	var flags showFlags
	cmd := &cobra.Command{
		Use:     "status [KIND | KIND/NAME | NAME]",
		GroupID: groupInspect,
		Short:   "Show workloads across clusters, or one down to its pods",
		Long: `Show how ready each workload is on each cluster, and why one isn't.

Given one workload, show a tree of its clusters, objects, problems and unhealthy
pods. A replica counts as ready only on a live cluster's report.`,
		Example: `  # Every workload in the fleet
  kubectl flotilla status -A

  # Why this one isn't ready
  kubectl flotilla status runner/ci -n team

  # Follow an update
  kubectl flotilla status runner/ci -n team --watch

  # Fail a script unless all of an app is ready
  kubectl flotilla status -l app=ci --check`,
		ValidArgsFunction: a.completeWorkloads(&flags.all),
		RunE: func(cmd *cobra.Command, args []string) error {
			kinds, name, err := parseTarget(args)
			if err != nil {
				return err
			}
			if name != "" && flags.selector != "" {
				return usageErrorf("give a name or -l, not both")
			}
			scope, err := flags.scope(a)
			if err != nil {
				return err
			}
			scope.Kinds, scope.Name, scope.Labels = kinds, name, flags.selector
			if name == "" {
				return show(cmd.Context(), a, &flags, printing.Overview, func(ctx context.Context, hub *read.Hub) (*view.Overview, error) {
					return load.Overview(ctx, hub, scope)
				})
			}
			return show(cmd.Context(), a, &flags, printing.Detail, func(ctx context.Context, hub *read.Hub) (*view.Detail, error) {
				return load.Detail(ctx, hub, scope)
			})
		},
	}
	flags.addTo(cmd, "workloads")
	return cmd
}
