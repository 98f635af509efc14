package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/internal/cli/edit"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

func init() {
	register(cordonCommand)
	register(uncordonCommand)
}

// taintChange is an edit of a RemoteCluster's taints. done or already is printed after the cluster's name.
type taintChange struct {
	change        func(*unstructured.Unstructured) error
	done, already string
}

func cordonCommand(a *app) *cobra.Command {
	return taintCommand(a, &cobra.Command{
		Use:   "cordon NAME...",
		Short: "Give a cluster no more replicas",
		Long: `Keep new replicas off a cluster. Those that it has stay, and still take updates.
This adds the taint flotilla.dev/cordon:NoSelectIfNew to its RemoteCluster.`,
		Example: `  # Stop eu-1 from growing
  kubectl flotilla cordon eu-1

  # The same for a whole region
  kubectl flotilla cordon -l region=eu`,
	}, taintChange{edit.Cordon, "is cordoned: it keeps its replicas and gets no more.", "is cordoned already."})
}

func uncordonCommand(a *app) *cobra.Command {
	return taintCommand(a, &cobra.Command{
		Use:   "uncordon NAME...",
		Short: "End a cluster's cordon or drain",
		Long: `Let a cluster take replicas again. Other taints stay.

Workloads of strategy Weighted or Duplicated move back by themselves. Those of
Capacity or Packed, or with rebalance: Manual, wait for "rebalance".`,
		Example: `  # Put eu-1 back to work, and even out every workload
  kubectl flotilla uncordon eu-1
  kubectl flotilla rebalance --all -A`,
	}, taintChange{edit.Uncordon, "is uncordoned: it takes replicas again.", "is neither cordoned nor drained."})
}

func taintCommand(a *app, cmd *cobra.Command, t taintChange) *cobra.Command {
	var selection clusterSelection
	selection.addTo(a, cmd)
	cmd.GroupID = groupMaintain
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		clusters, err := selection.resolve(cmd.Context(), a, args)
		if err != nil {
			return err
		}
		return a.taint(cmd.Context(), clusters, t, func(line string) { printLinef(a.Out, "%s", line) })
	}
	return cmd
}

func (a *app) taint(ctx context.Context, clusters []string, t taintChange, say func(string)) error {
	writer, err := a.writer()
	if err != nil {
		return err
	}
	for _, name := range clusters {
		switch changed, err := writer.Change(ctx, read.Query{Resource: read.RemoteClusters.Resource, Name: name}, t.change); {
		case apierrors.IsNotFound(err):
			return view.NoSuchCluster(name)
		case err != nil:
			return err
		case changed:
			say(name + " " + t.done)
		default:
			say(name + " " + t.already)
		}
	}
	return nil
}

// clusterSelection selects clusters by name, or by label with -l.
type clusterSelection struct{ selector string }

func (c *clusterSelection) addTo(a *app, cmd *cobra.Command) {
	cmd.Flags().StringVarP(&c.selector, "selector", "l", "", "Take the clusters whose labels match, in place of names")
	completeFlag(cmd, "selector", cobra.NoFileCompletions)
	cmd.ValidArgsFunction = a.completeClusters()
	cmd.Args = func(cmd *cobra.Command, names []string) error {
		if (len(names) == 0) == (c.selector == "") {
			return usageErrorf("%s takes either the names of clusters or -l", cmd.Name())
		}
		return checkSelector(c.selector)
	}
}

// resolve returns the selected clusters. It checks every name first, so that a typo can't leave a change half done.
func (c *clusterSelection) resolve(ctx context.Context, a *app, names []string) ([]string, error) {
	hub, err := a.reader()
	if err != nil {
		return nil, err
	}
	found, err := load.RemoteClusters[metav1.PartialObjectMetadata](ctx, hub, c.selector)
	if err != nil {
		return nil, err
	}
	var chosen []string
	for i := range found {
		if len(names) == 0 || slices.Contains(names, found[i].Name) {
			chosen = append(chosen, found[i].Name)
		}
	}
	if unknown := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(chosen, name) }); len(unknown) > 0 {
		return nil, view.NoSuchCluster(unknown...)
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf(`no cluster matches %s: "kubectl flotilla clusters -o wide" shows their labels`, c.selector)
	}
	return chosen, nil
}
