package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/edit"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

func init() { register(rebalanceCommand) }

type rebalanceFlags struct {
	scope              view.Scope
	allWorkloads, wait bool
	timeout            timeoutFlag
	out                output
}

func rebalanceCommand(a *app) *cobra.Command {
	var r rebalanceFlags
	cmd := &cobra.Command{
		Use:     "rebalance KIND/NAME",
		GroupID: groupChange,
		Short:   "Divide a workload's replicas afresh",
		Long: `Move replicas to where they would go if the workload were new, and show the
shares before and after. A replica stops only once its replacement is ready.

Strategies Capacity and Packed, and rebalance: Manual, leave running replicas
where they are until this is run. Other workloads follow the fleet unasked.`,
		Example: `  # Use the cluster that has just joined
  kubectl flotilla rebalance runner/ci -n team

  # Even out everything, without waiting
  kubectl flotilla rebalance --all -A --wait=false`,
		ValidArgsFunction: a.completeWorkloads(&r.scope.All),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := r.parseScope(a, args); err != nil {
				return err
			}
			return r.timeout.withTimeout(cmd.Context(), func(ctx context.Context) error { return r.run(ctx, a) })
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&r.allWorkloads, "all", false, "Take every workload in the namespace")
	flags.BoolVarP(&r.scope.All, "all-namespaces", "A", false, "Look in every namespace")
	flags.StringVarP(&r.scope.Labels, "selector", "l", "", "Take the workloads whose labels match")
	flags.BoolVar(&r.wait, "wait", true, "Wait until the replicas have moved")
	completeFlag(cmd, "selector", cobra.NoFileCompletions)
	r.timeout.addTo(cmd)
	r.out.addTo(cmd, formatWide, formatJSON, formatYAML)
	return cmd
}

func (r *rebalanceFlags) parseScope(a *app, args []string) (err error) {
	parse := parseWorkloads
	if r.allWorkloads || r.scope.Labels != "" {
		parse = parseKinds
	}
	if r.scope.Kinds, r.scope.Name, err = parse(args); err != nil {
		return err
	}
	if (r.scope.Name != "") == (r.allWorkloads || r.scope.Labels != "") {
		return usageErrorf("rebalance takes either one workload, as in runner/ci, or -l or --all")
	}
	if err := checkSelector(r.scope.Labels); err != nil {
		return err
	}
	r.scope.Namespace, err = a.namespace()
	return err
}

func (r *rebalanceFlags) run(ctx context.Context, a *app) error {
	hub, err := a.reader()
	if err != nil {
		return err
	}
	writer, err := a.writer()
	if err != nil {
		return err
	}
	before, err := load.Workloads(ctx, hub, r.scope)
	if err != nil {
		return err
	}
	before.Workloads = slices.DeleteFunc(before.Workloads, func(w view.Workload) bool { return w.State == v1alpha1.ReasonRemoving })
	switch {
	case r.scope.Name != "":
		_, err = before.One()
	case len(before.Workloads) == 0:
		err = errors.New(`found no workload to rebalance: "kubectl flotilla status -A" lists what there is`)
	}
	if err != nil {
		return err
	}
	request := time.Now().UTC().Format(time.RFC3339Nano)
	for _, w := range before.Workloads {
		if _, err := writer.Change(ctx, load.WorkloadQuery(w.WorkloadReference), edit.Annotate(v1alpha1.AnnotationRebalance, request)); err != nil {
			return err
		}
	}
	printLinef(a.ErrOut, "Asked the hub to rebalance %s.", text.Count(len(before.Workloads), "workload"))
	if !r.wait {
		return nil
	}
	return waitFor(ctx, a, &r.out, printing.Rebalance, printing.RebalanceLog, func(ctx context.Context, hub *read.Hub) (*view.Rebalance, error) {
		return load.Rebalance(ctx, hub, before)
	})
}
