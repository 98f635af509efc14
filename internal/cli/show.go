package cli

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// loader fetches a model. A command that watches or waits calls it again after each change.
type loader[M any] func(context.Context, *read.Hub) (M, error)

// checkable is a model that --check can pass or fail.
type checkable interface {
	// Check returns nil only if the model is complete, isn't empty, and everything in it is ready.
	Check() error
}

// showFlags are -o, --watch, --check, -A and -l, for a command that shows a model.
type showFlags struct {
	output            output
	watch, check, all bool
	selector          string
}

// addTo adds the flags. things is the plural of what the command lists, such as "clusters".
func (f *showFlags) addTo(cmd *cobra.Command, things string) {
	f.output.addTo(cmd, formatWide, formatJSON, formatYAML)
	flags := cmd.Flags()
	flags.BoolVarP(&f.watch, "watch", "w", false, "Keep showing changes until interrupted")
	flags.BoolVar(&f.check, "check", false, "Exit with code 3 unless all that is shown is ready")
	flags.BoolVarP(&f.all, "all-namespaces", "A", false, "Take the workloads of every namespace")
	flags.StringVarP(&f.selector, "selector", "l", "", "Show only the "+things+" whose labels match")
	completeFlag(cmd, "selector", cobra.NoFileCompletions)
}

// scope validates the flags, and returns the namespaces that they select.
func (f *showFlags) scope(a *app) (view.Scope, error) {
	if f.watch && f.check {
		return view.Scope{}, usageErrorf(`--watch never ends, so --check can't judge it: to wait, use "kubectl wait --for=condition=Ready"`)
	}
	if err := checkSelector(f.selector); err != nil {
		return view.Scope{}, err
	}
	namespace, err := a.namespace()
	return view.Scope{Namespace: namespace, All: f.all}, err
}

// show prints a model once, or after each change with --watch.
func show[M checkable](ctx context.Context, a *app, flags *showFlags, layout printing.Layout[M], fetch loader[M]) error {
	hub, err := a.reader()
	if err != nil {
		return err
	}
	if flags.watch {
		return newWatcher(a, &flags.output, layout).run(ctx, hub, fetch)
	}
	model, err := fetch(ctx, hub)
	if err != nil {
		return err
	}
	if err := printModel(a, &flags.output, layout, model); err != nil || !flags.check {
		return err
	}
	if err := model.Check(); err != nil {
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
