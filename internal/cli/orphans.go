package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
)

func init() { register(orphansCommand) }

type orphansFlags struct {
	output   output
	workload string
	remove   bool
	waiting  waitFlags
}

func orphansCommand(a *app) *cobra.Command {
	var o orphansFlags
	cmd := &cobra.Command{
		Use:     "orphans [CLUSTER...]",
		GroupID: groupMaintain,
		Short:   "List or delete what runs on spokes with no Bundle at the hub",
		Long: `An orphan is a workload that runs on a spoke and has no Bundle at the hub, as
after a restore from a backup that lacks it. It keeps running. To take it over,
apply its manifest at the hub again. To stop it, give --delete.

This covers every cluster and namespace, unless you name some or give -n.`,
		Example: `  # List them all
  kubectl flotilla orphans

  # Stop one, wherever it is an orphan
  kubectl flotilla orphans -n team --workload runner/ci --delete`,
		ValidArgsFunction: a.completeClusters(),
		RunE: func(cmd *cobra.Command, clusters []string) error {
			for _, flag := range []string{"namespace", "workload"} {
				// An empty value often comes from an unset shell variable. It would widen --delete to the whole fleet.
				if f := cmd.Flag(flag); f.Changed && f.Value.String() == "" {
					return usageErrorf("--%s is empty: give it a value, or leave it out", flag)
				}
			}
			return o.waiting.withTimeout(cmd.Context(), func(ctx context.Context) error { return o.run(ctx, a, clusters) })
		},
	}
	cmd.Flags().StringVar(&o.workload, "workload", "", "Only this one, as `KIND/NAME`")
	cmd.Flags().BoolVar(&o.remove, "delete", false, "Remove them and their pods")
	o.output.addTo(cmd, formatJSON, formatYAML)
	o.waiting.addTo(cmd, "deleted orphans are gone")
	return cmd
}

func (o *orphansFlags) run(ctx context.Context, a *app, clusters []string) (err error) {
	scope := view.OrphanScope{Clusters: clusters}
	if *a.kube.Namespace != "" {
		if scope.Namespace, err = a.namespace(); err != nil {
			return err
		}
	}
	if o.workload != "" {
		if scope.Kinds, scope.Name, err = parseTarget([]string{o.workload}); err != nil {
			return err
		}
	}
	hub, err := a.reader()
	if err != nil {
		return err
	}
	found, err := load.Orphans(ctx, hub, scope)
	if err != nil {
		return err
	}
	if err := printModel(a, &o.output, printing.Orphans, found); err != nil || len(found.Orphans) == 0 {
		return err
	}
	if !o.remove {
		printLinef(a.ErrOut, "To take one over, apply its manifest at the hub. To stop them, add --delete.")
		return nil
	}
	return o.delete(ctx, a, found)
}

func (o *orphansFlags) delete(ctx context.Context, a *app, found *view.Orphans) error {
	hub, err := a.hubConfig()
	if err != nil {
		return err
	}
	if err := install.RemoveOrphans(ctx, hub, toRemove(found.Orphans)); err != nil {
		return err
	}
	printLinef(a.ErrOut, "Requested the removal of %s", text.Count(len(found.Orphans), "orphan"))
	live := found.OnLiveClusters()
	if !o.waiting.wait || len(live) == 0 {
		return nil
	}
	if err := install.WaitRemoved(ctx, hub, toRemove(live)); err != nil {
		return fmt.Errorf("removing orphans: %w", err)
	}
	printLinef(a.ErrOut, "Removed %s", text.Count(len(live), "orphan"))
	return nil
}

func toRemove(orphans []view.Orphan) []install.Orphan {
	return lists.Map(orphans, func(o view.Orphan) install.Orphan { return install.Orphan(o) })
}
