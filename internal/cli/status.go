package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/cli/read"
	"github.com/flotilla-fleet/flotilla/internal/cli/report"
)

func init() { register(statusCommand) }

func statusCommand(a *app) *cobra.Command {
	var view viewFlags
	cmd := &cobra.Command{
		Use:     "status [KIND | KIND/NAME | NAME]",
		GroupID: groupLook,
		Short:   "Show workloads across clusters, or one down to its pods",
		Long: `Show how ready each workload is on each cluster, and why one isn't.

Given one workload, show a tree of its clusters, objects, problems and troubled
pods. A replica counts as ready only on a live cluster's report.`,
		Example: `  # Every workload in the fleet
  kubectl flotilla status -A

  # Why this one isn't ready
  kubectl flotilla status runner/ci -n team

  # Follow an update
  kubectl flotilla status runner/ci -n team --watch

  # Fail a script unless all of an app is ready
  kubectl flotilla status -l app=ci --check`,
		ValidArgsFunction: a.completeWorkloads(&view.all),
		RunE: func(cmd *cobra.Command, args []string) error {
			kinds, name, err := parseTarget(args)
			if err != nil {
				return err
			}
			if name != "" && view.selector != "" {
				return usageErrorf("give a name or -l, not both")
			}
			scope, err := view.scope(a)
			if err != nil {
				return err
			}
			scope.Kinds, scope.Name, scope.Labels = kinds, name, view.selector
			return view.show(cmd.Context(), a, func(ctx context.Context, hub *read.Hub) (report.Checked, error) {
				if name == "" {
					return report.Workloads(ctx, hub, scope)
				}
				return report.Describe(ctx, hub, scope)
			})
		},
	}
	view.addTo(cmd, "workloads")
	return cmd
}
