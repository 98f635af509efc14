package cli

import (
	"context"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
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
			return waiting.withTimeout(cmd.Context(), func(ctx context.Context) error {
				if agent {
					return a.uninstallAgent(ctx)
				}
				return a.uninstallHub(ctx)
			})
		},
	}
	cmd.Flags().BoolVar(&agent, "agent", false, "Remove the current cluster's agent, and not a hub")
	waiting.addTimeoutTo(cmd)
	return cmd
}

func (a *app) uninstallHub(ctx context.Context) error {
	config, err := a.hubConfig()
	if err != nil {
		return err
	}
	if a.isUninstalled(ctx, names.HubNamespace, read.RemoteClusters) {
		// An uninstall that was interrupted may have left roles.
		if _, err := install.Uninstall(ctx, config, nil); err != nil {
			return err
		}
		printLinef(a.Out, "The hub is removed already, or was never at %s. Choose another cluster with --context, or remove an agent with --agent.", config.Host)
		return nil
	}
	spokes, err := install.Uninstall(ctx, config, foldingWriter{a.ErrOut})
	if err != nil {
		return err
	}
	printLinef(a.Out, "The hub is removed.")
	if len(spokes) > 0 {
		printLinef(a.Out, "Pods and agents keep running on %s. To remove an agent, run there: kubectl flotilla uninstall --agent", text.List(spokes))
	}
	return nil
}

func (a *app) uninstallAgent(ctx context.Context) error {
	config, err := a.hubConfig()
	if err != nil {
		return err
	}
	if a.isUninstalled(ctx, names.AgentNamespace, read.Query{Resource: v1alpha1.GroupVersion.WithResource("appliedbundles")}) {
		if err := install.UninstallAgent(ctx, config, nil); err != nil {
			return err
		}
		printLinef(a.Out, "The agent is removed already, or was never at %s. Choose the spoke with --context.", config.Host)
		return nil
	}
	if err := install.UninstallAgent(ctx, config, foldingWriter{a.ErrOut}); err != nil {
		return err
	}
	printLinef(a.Out, "The agent is removed. The pods of its workloads keep running.")
	return nil
}

// isUninstalled reports whether the current cluster is known to lack both the namespace and the kind. The user
// may then have the wrong context, and a plain report of success would mislead.
func (a *app) isUninstalled(ctx context.Context, namespace string, kind read.Query) bool {
	cluster, err := a.reader()
	if err != nil {
		return false
	}
	found, err := read.Objects(ctx, cluster, read.Query{Resource: corev1.SchemeGroupVersion.WithResource("namespaces"), Name: namespace})
	if err != nil || len(found) > 0 {
		return false
	}
	_, err = read.Objects(ctx, cluster, kind)
	return apierrors.IsNotFound(err)
}
