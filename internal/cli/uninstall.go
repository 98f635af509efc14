package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/install"
	"github.com/flotilla-fleet/flotilla/internal/text"
)

func init() { register(uninstallCommand) }

func uninstallCommand(a *app) *cobra.Command {
	var (
		agent   bool
		waiting waitFlags
	)
	cmd := &cobra.Command{
		Use:     "uninstall",
		GroupID: groupSetUp,
		Short:   "Remove the hub or an agent, and stop no pod",
		Long: `Stop the hub and delete all that it has in the current cluster. That includes
the CRDs, and so every workload and RemoteCluster: keep their manifests.

The pods on the spokes keep running, and so do the agents. A hub that is
installed later takes over the workloads that are applied to it again.`,
		Example: `  # Remove the hub
  kubectl flotilla uninstall --context hub

  # Remove the agent from a spoke
  kubectl flotilla uninstall --agent --context prod-eu`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := a.hubConfig()
			if err != nil {
				return err
			}
			return waiting.bound(cmd.Context(), func(ctx context.Context) error {
				if agent {
					if err := install.UninstallAgent(ctx, config, a.ErrOut); err != nil {
						return err
					}
					sayf(a.Out, "The agent is removed. The pods of its workloads keep running.")
					return nil
				}
				spokes, err := install.Uninstall(ctx, config, a.ErrOut)
				if err != nil {
					return err
				}
				sayf(a.Out, "The hub is removed.")
				if len(spokes) > 0 {
					sayf(a.Out, "Pods and agents keep running on %s. To remove an agent, run there: kubectl flotilla uninstall --agent", text.List(spokes))
				}
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&agent, "agent", false, "Remove the current cluster's agent, and not a hub")
	waiting.addTimeoutTo(cmd)
	return cmd
}
