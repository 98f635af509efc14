package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
	"github.com/flotilla-fleet/flotilla/internal/view/query"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

func init() {
	register(podsCommand)
	register(eventsCommand)
}

// queryTarget is the workload whose spokes a command asks.
type queryTarget struct {
	*query.Client

	workload view.Workload
	// on is --on.
	on string
}

// withQueryTarget makes cmd take one workload as its argument, and --on.
func (a *app) withQueryTarget(cmd *cobra.Command, run func(context.Context, *queryTarget) error) *cobra.Command {
	t := &queryTarget{}
	cmd.GroupID, cmd.ValidArgsFunction = groupInspect, a.completeWorkloads(new(false))
	cmd.Flags().StringVar(&t.on, "on", "", "Ask only this `cluster`")
	completeFlag(cmd, "on", a.completeSeenClusters())
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var scope view.Scope
		switch scope.Kinds, scope.Name, err = parseTarget(args); {
		case err != nil:
			return err
		case scope.Name == "":
			return usageErrorf("%s takes one workload, as in runner/ci", cmd.Name())
		case scope.Kinds == nil:
			scope.Kinds = view.WorkloadKinds()
		case scope.Kinds[0] == view.BundleStateKind:
			return usageErrorf("a %s owns no pods, so it gives no access to them", view.BundleStateKind.Name)
		}
		if t.on != "" && len(validation.IsDNS1123Label(t.on)) > 0 {
			return usageErrorf("invalid --on %q: give one cluster's name", t.on)
		}
		if err := t.load(cmd.Context(), a, scope); err != nil {
			return err
		}
		return run(cmd.Context(), t)
	}
	return cmd
}

func (t *queryTarget) load(ctx context.Context, a *app, scope view.Scope) (err error) {
	if scope.Namespace, err = a.namespace(); err != nil {
		return err
	}
	config, err := a.hubConfig()
	if err != nil {
		return err
	}
	if t.Client, err = query.New(config); err != nil {
		return err
	}
	hub, err := read.New(config)
	if err != nil {
		return err
	}
	found, err := load.Workloads(ctx, hub, scope)
	if err == nil {
		t.workload, err = found.One()
	}
	return err
}

// incomplete is the error of a command that some clusters didn't answer, or nil.
func incomplete(failures []view.QueryFailure) error {
	var errs []error
	for _, group := range lists.GroupBy(failures, func(f view.QueryFailure) string { return f.Reason }) {
		message := group[0].Reason + ": " + group[0].Message
		if len(group) > 1 {
			message += "\nThe same goes for " + text.List(lists.Map(group[1:], func(f view.QueryFailure) string { return f.Cluster })) + "."
		}
		errs = append(errs, errors.New(message))
	}
	return errors.Join(errs...)
}

func podsCommand(a *app) *cobra.Command {
	var out output
	cmd := a.withQueryTarget(&cobra.Command{
		Use:   "pods KIND/NAME",
		Short: "List a workload's pods on every cluster",
		Long: `List the pods that a workload's objects own, on every cluster. It needs the edit
role at the hub, and spokes that were joined with --logs. If a cluster can't be
asked, the others are shown, and the exit code is 1.`,
		Example: `  # Every pod, with its node
  kubectl flotilla pods runner/ci -n team

  # Those on one cluster
  kubectl flotilla pods runner/ci -n team --on eu-1`,
	}, func(ctx context.Context, t *queryTarget) error {
		pods, err := t.Pods(ctx, &t.workload, t.on)
		if err != nil {
			return err
		}
		return errors.Join(printModel(a, &out, printing.Pods, pods), incomplete(pods.Failures))
	})
	out.addTo(cmd, formatWide, formatJSON, formatYAML)
	return cmd
}

func eventsCommand(a *app) *cobra.Command {
	var (
		out   output
		types []string
	)
	cmd := a.withQueryTarget(&cobra.Command{
		Use:   "events KIND/NAME",
		Short: "List a workload's events on every cluster",
		Long: `List the spokes' events about a workload's objects and pods, oldest first. It
needs the edit role at the hub, and spokes that were joined with --logs. If a
cluster can't be asked, the others are shown, and the exit code is 1.

For the hub's own events, use "kubectl events --for runner/ci".`,
		Example: `  # What happened to the pods
  kubectl flotilla events runner/ci -n team

  # Only one cluster's warnings
  kubectl flotilla events runner/ci -n team --on eu-1 --types Warning`,
		PreRunE: func(*cobra.Command, []string) error {
			for _, name := range types {
				if !strings.EqualFold(name, corev1.EventTypeNormal) && !strings.EqualFold(name, corev1.EventTypeWarning) {
					return usageErrorf("invalid --types %q: use Normal or Warning", name)
				}
			}
			return nil
		},
	}, func(ctx context.Context, t *queryTarget) error {
		events, err := t.Events(ctx, &t.workload, t.on)
		if err != nil {
			return err
		}
		events.Events = slices.DeleteFunc(events.Events, func(e view.Event) bool {
			return len(types) > 0 && !slices.ContainsFunc(types, func(name string) bool { return strings.EqualFold(name, e.Type) })
		})
		return errors.Join(printModel(a, &out, printing.Events, events), incomplete(events.Failures))
	})
	cmd.Flags().StringSliceVar(&types, "types", nil, "Show only these `types`: Normal, Warning")
	out.addTo(cmd, formatWide, formatJSON, formatYAML)
	return cmd
}
