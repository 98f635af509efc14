package cli

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// loader makes a report. Under --watch it is called again after each change.
type loader func(context.Context, *read.Hub) (view.Checked, error)

// viewFlags are those of a command that shows something.
type viewFlags struct {
	output            output
	watch, check, all bool
	selector          string
}

// addTo takes the plural of what the command lists.
func (v *viewFlags) addTo(cmd *cobra.Command, things string) {
	v.output.addTo(cmd, formatWide, formatJSON, formatYAML)
	flags := cmd.Flags()
	flags.BoolVarP(&v.watch, "watch", "w", false, "Keep showing changes until interrupted")
	flags.BoolVar(&v.check, "check", false, "Exit with code 3 unless all that is shown is ready")
	flags.BoolVarP(&v.all, "all-namespaces", "A", false, "Take the workloads of every namespace")
	flags.StringVarP(&v.selector, "selector", "l", "", "Show only the "+things+" whose labels match")
	completeFlag(cmd, "selector", cobra.NoFileCompletions)
}

// scope checks the flags, and returns the namespaces that they choose.
func (v *viewFlags) scope(a *app) (view.Scope, error) {
	if v.watch && v.check {
		return view.Scope{}, usageErrorf(`--watch never ends, so --check can't judge it: to wait, use "kubectl wait --for=condition=Ready"`)
	}
	if err := checkSelector(v.selector); err != nil {
		return view.Scope{}, err
	}
	namespace, err := a.namespace()
	return view.Scope{Namespace: namespace, All: v.all}, err
}

func (v *viewFlags) show(ctx context.Context, a *app, load loader) error {
	hub, err := a.hub()
	if err != nil {
		return err
	}
	if v.watch {
		return a.newWatcher(&v.output).run(ctx, hub, load)
	}
	r, err := load(ctx, hub)
	if err != nil {
		return err
	}
	if err := v.output.print(a, r); err != nil || !v.check {
		return err
	}
	if err := r.Check(); err != nil {
		return exitError{exitNotReady, err}
	}
	return nil
}

func checkSelector(selector string) error {
	if _, err := labels.Parse(selector); err != nil {
		return usageErrorf("invalid selector %q: %w\nWrite it like region=eu,tier!=test", selector, err)
	}
	return nil
}
