package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

func init() { register(leaveCommand) }

type leaveFlags struct {
	force   bool
	spoke   spokeFlags
	timeout timeoutFlag
}

func leaveCommand(a *app) *cobra.Command {
	var l leaveFlags
	cmd := &cobra.Command{
		Use:     "leave NAME",
		GroupID: groupSetUp,
		Short:   "Take a spoke out of the fleet",
		Long: `Drain a cluster, delete its RemoteCluster, which revokes its credentials, and
remove its agent. Without --spoke-context, the agent stays for its owner to
remove, unless OCM delivered it: then OCM removes it. It is safe to repeat.

With --force nothing is drained. The cluster's shares are placed elsewhere at
once, its pods keep running, and the command lists what may remain there.`,
		Example: `  # Move the replicas off eu-1, then remove it and its agent
  kubectl flotilla leave eu-1 --spoke-context prod-eu

  # Forget a cluster that no longer exists
  kubectl flotilla leave eu-1 --force`,
		Args:              exactlyOneArg("the cluster's name"),
		ValidArgsFunction: a.completeOneCluster,
		RunE: func(cmd *cobra.Command, args []string) error {
			return l.timeout.withTimeout(cmd.Context(), func(ctx context.Context) error { return l.run(ctx, a, args[0]) })
		},
	}
	cmd.Flags().BoolVar(&l.force, "force", false, "Don't drain: leave its pods running")
	l.spoke.addTo(a, cmd)
	l.timeout.addTo(cmd)
	return cmd
}

func (l *leaveFlags) run(ctx context.Context, a *app, name string) error {
	hub, err := a.hubConfig()
	if err != nil {
		return err
	}
	var spoke *rest.Config
	if l.spoke != (spokeFlags{}) {
		if spoke, err = l.spoke.config(a); err != nil {
			return err
		}
	}
	options := install.LeaveOptions{Name: name, Progress: foldingWriter{a.ErrOut}}
	if !l.force {
		options.Drain = func(ctx context.Context) error {
			if err := a.startDrain(ctx, name); err != nil {
				return err
			}
			return a.awaitDrain(ctx, &output{}, name)
		}
	}
	remains, err := install.Leave(ctx, hub, spoke, options)
	// The RemoteCluster is gone, so this is the only chance to show what remains on the spoke.
	a.showRemains(name, remains)
	if err != nil {
		return err
	}
	printLinef(a.Out, "%s has left the fleet.", name)
	if remains.AgentRecalled {
		printLinef(a.Out, "OCM removes its agent.")
	} else if spoke == nil {
		printLinef(a.Out, "To remove its agent, run on the spoke: kubectl flotilla uninstall --agent")
	}
	return nil
}

func (a *app) showRemains(name string, remains install.Leftovers) {
	if len(remains.Workloads) == 0 {
		return
	}
	printLinef(a.Out, "These may still run on %s:", name)
	for _, workload := range remains.Workloads {
		printLinef(a.Out, "  %s", text.Line(workload.String(), v1alpha1.MaxMessageLength))
	}
	if remains.Unlisted > 0 {
		printLinef(a.Out, "  and %d more", remains.Unlisted)
	}
	printLinef(a.Out, "To find them, run on the spoke: kubectl get deploy,sts,svc,cm,secret -A -l %s", v1alpha1.LabelBundle)
	if slices.ContainsFunc(remains.Workloads, func(w v1alpha1.WorkloadReference) bool { return w.Kind == v1alpha1.ManifestWorkloadKind }) {
		printLinef(a.Out, "A ManifestWorkload's objects of other kinds have that label too.")
	}
}
