package cli

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

func init() { register(statusCommand) }

func statusCommand(a *app) *cobra.Command {
	var (
		flags   showFlags
		cluster string
	)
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

  # What runs on one cluster
  kubectl flotilla status --on eu-1 -A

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
			if cmd.Flags().Changed("on") && len(validation.IsDNS1123Label(cluster)) > 0 {
				return usageErrorf("--on takes the name of one cluster, as in eu-1, and got %q", cluster)
			}
			scope, err := flags.scope(a)
			if err != nil {
				return err
			}
			scope.Kinds, scope.Name, scope.Labels = kinds, name, flags.selector
			if scope = a.resolveShortName(cmd.Context(), scope); scope.Name != "" && flags.selector != "" {
				return usageErrorf("give a name or -l, not both")
			}
			if scope.Name == "" && cluster != "" {
				return show(cmd.Context(), a, &flags, printing.ClusterShares, func(ctx context.Context, hub *read.Hub) (*view.ClusterShares, error) {
					return load.ClusterShares(ctx, hub, scope, cluster)
				})
			}
			if scope.Name == "" {
				return show(cmd.Context(), a, &flags, printing.Overview, func(ctx context.Context, hub *read.Hub) (*view.Overview, error) {
					return load.Overview(ctx, hub, scope)
				})
			}
			return show(cmd.Context(), a, &flags, printing.Detail, func(ctx context.Context, hub *read.Hub) (*view.Detail, error) {
				if cluster != "" {
					return load.DetailOn(ctx, hub, scope, cluster)
				}
				return load.Detail(ctx, hub, scope)
			})
		},
	}
	flags.addTo(cmd, "workloads")
	cmd.Flags().StringVar(&cluster, "on", "", "Show only what runs on this `cluster`")
	completeFlag(cmd, "on", a.completeSeenClusters())
	return cmd
}

// resolveShortName takes a bare name such as "flr" for a kind, unless a workload has that name.
func (a *app) resolveShortName(ctx context.Context, scope view.Scope) view.Scope {
	kind, isShortName := view.ParseKind(scope.Name)
	if !isShortName || scope.Kinds != nil {
		return scope
	}
	// The command itself reports any error, when it reads again.
	if hub, err := a.reader(); err == nil && scope.Labels == "" {
		if found, err := load.Workloads(ctx, hub, scope); err == nil && len(found.Workloads) > 0 {
			return scope
		}
	}
	scope.Kinds, scope.Name = []view.Kind{kind}, ""
	return scope
}
