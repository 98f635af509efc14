package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/cli/install"
)

func init() { register(inviteCommand) }

func inviteCommand(a *app) *cobra.Command {
	var (
		registration registrationFlags
		waiting      waitFlags
	)
	cmd := &cobra.Command{
		Use:     "invite NAME",
		GroupID: groupSetUp,
		Short:   "Print an agent's manifests, for a spoke that you can't reach",
		Long: `Register a cluster at the hub, and print the manifests that install its agent.
Whoever can reach the spoke applies them there, within an hour unless you give
--long-lived-token.

They hold a token for the hub, so pass them on as you would a password. They
can't keep an earlier invitation's settings: give the same flags each time.`,
		Example: `  # Invite a cluster; its owner then runs "kubectl apply -f eu-1.yaml"
  kubectl flotilla invite eu-1 --hub-url https://hub.example.com > eu-1.yaml

  # Revoke the credentials of eu-1, and open its name to another cluster
  kubectl flotilla invite eu-1 --replace > eu-1.yaml`,
		Args:              exactlyOneArg("the cluster's name"),
		ValidArgsFunction: a.completeOneCluster,
		RunE: func(cmd *cobra.Command, args []string) error {
			registration.Name, registration.Progress = args[0], foldingWriter{a.ErrOut}
			if err := registration.check(cmd); err != nil {
				return err
			}
			hub, err := a.hubConfig()
			if err != nil {
				return err
			}
			return waiting.withTimeout(cmd.Context(), func(ctx context.Context) error {
				manifests, err := install.Invite(ctx, hub, registration.JoinOptions)
				if err != nil {
					return err
				}
				if _, err := a.Out.Write(manifests); err != nil {
					return err
				}
				when := " within an hour"
				if registration.longLivedToken {
					when = ""
				}
				printLinef(a.ErrOut, "Apply this on the spoke%s, with \"kubectl apply -f\". Then: kubectl flotilla clusters %s --watch", when, registration.Name)
				return nil
			})
		},
	}
	registration.addTo(cmd)
	waiting.addTimeoutTo(cmd)
	return cmd
}
