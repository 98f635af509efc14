package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/cli/install"
)

func init() { register(installCommand) }

func installCommand(a *app) *cobra.Command {
	var (
		options = install.HubOptions{Progress: foldingWriter{a.ErrOut}}
		waiting waitFlags
		ocm     bool
	)
	cmd := &cobra.Command{
		Use:     "install",
		GroupID: groupSetUp,
		Short:   "Install or upgrade the hub",
		Long: `Apply Flotilla's CRDs, roles and Deployment to the current cluster, in namespace
flotilla-system. It needs an administrator's rights, and is safe to repeat.`,
		Example: `  # Make the current cluster a hub
  kubectl flotilla install

  # Install or upgrade another, from your own registry
  kubectl flotilla install --context hub --image example.com/flotilla:v1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("ocm") {
				options.OCM = &ocm
			}
			if err := options.Validate(); err != nil {
				return exitError{exitUsage, err}
			}
			hub, err := a.hubConfig()
			if err != nil {
				return err
			}
			return waiting.withTimeout(cmd.Context(), func(ctx context.Context) error {
				if err := install.Hub(ctx, hub, options); err != nil || !waiting.wait {
					return err
				}
				printLinef(a.ErrOut, "Waiting for the hub's pod")
				if err := install.WaitHub(ctx, hub); err != nil {
					return err
				}
				printLinef(a.Out, "The hub is running. Next: kubectl flotilla join NAME --spoke-context CONTEXT")
				return nil
			})
		},
	}
	cmd.Flags().StringVar(&options.Image, "image", "", "The hub's `image`, which agents then default to")
	cmd.Flags().BoolVar(&ocm, "ocm", false, "Follow the Open Cluster Management hub in this cluster")
	waiting.addTo(cmd, "the hub runs")
	return cmd
}
