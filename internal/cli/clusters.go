package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

func init() { register(clustersCommand) }

func clustersCommand(a *app) *cobra.Command {
	var flags showFlags
	cmd := &cobra.Command{
		Use:     "clusters [NAME...]",
		Aliases: []string{"cluster"},
		GroupID: groupInspect,
		Short:   "Show the spokes: health, taints and capacity",
		Long: `Show each spoke's health, taints and capacity, problems first, and how many of
the replicas assigned to it are ready. The replicas are those of one namespace,
or with -A of all. Columns that don't fit come with -o wide.`,
		Example: `  # The fleet, and all that runs on it
  kubectl flotilla clusters -A

  # One region, with agent versions, features and labels
  kubectl flotilla clusters -l region=eu -o wide

  # See a cluster come back
  kubectl flotilla clusters eu-1 --watch`,
		ValidArgsFunction: a.completeClusters(),
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) > 0 && flags.selector != "" {
				return usageErrorf("give names or -l, not both")
			}
			workloads, err := flags.scope(a)
			if err != nil {
				return err
			}
			return show(cmd.Context(), a, &flags, printing.Fleet, func(ctx context.Context, hub *read.Hub) (*view.Fleet, error) {
				return load.Fleet(ctx, hub, view.FleetScope{Names: names, Labels: flags.selector, Workloads: workloads})
			})
		},
	}
	flags.addTo(cmd, "clusters")
	return cmd
}
