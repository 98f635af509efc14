package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

// exactlyOneArg requires one argument. what describes the argument in the error.
func exactlyOneArg(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return usageErrorf("%s takes %s, and got %d arguments", cmd.Name(), what, len(args))
		}
		return nil
	}
}

// parseTarget parses KIND/NAME, KIND NAME, KIND or NAME. Nil kinds match any kind, and an empty name matches any name.
// A short name by itself is a NAME, as it was before the kinds had short names.
func parseTarget(args []string) (kinds []view.Kind, name string, err error) {
	parts := strings.Split(strings.Join(args, "/"), "/")
	kind, known := view.ParseKind(parts[0])
	switch {
	case len(args) == 0:
		return nil, "", nil
	case len(parts) == 3 && len(args) == 1 && !known:
		return nil, "", usageErrorf("the namespace goes in a flag: %s/%s -n %s", parts[1], parts[2], parts[0])
	case len(parts) > 2 || parts[len(parts)-1] == "":
		return nil, "", usageErrorf("name one workload, as in runner/ci")
	case len(parts) == 1 && known && parts[0] != kind.ShortName():
		return []view.Kind{kind}, "", nil
	case len(parts) == 1:
		return nil, parts[0], nil
	case known:
		return []view.Kind{kind}, parts[1], nil
	case strings.Contains(strings.ToLower(parts[0]), "cluster") || strings.EqualFold(parts[0], "flrc"):
		return nil, "", usageErrorf(`a cluster isn't a workload: run "kubectl flotilla clusters %s"`, parts[1])
	}
	var all []string
	for _, kind := range view.Kinds() {
		all = append(all, kind.String())
	}
	return nil, "", usageErrorf("unknown kind %q: use one of %s", parts[0], strings.Join(all, ", "))
}

// parseWorkloads is like parseTarget, but refuses a ResourceBundleState.
func parseWorkloads(args []string) (kinds []view.Kind, name string, err error) {
	switch kinds, name, err = parseTarget(args); {
	case err != nil:
	case kinds == nil:
		kinds = view.WorkloadKinds()
	case !slices.Contains(view.WorkloadKinds(), kinds[0]):
		err = usageErrorf("a %s only watches pods, so it has no replicas or revisions", kinds[0].Name)
	}
	return kinds, name, err
}

// parseKinds is parseWorkloads for a command line that may have only a kind, such as one with -l.
func parseKinds(args []string) (kinds []view.Kind, name string, err error) {
	if len(args) == 1 {
		if kind, ok := view.ParseKind(args[0]); ok {
			args = []string{kind.String()}
		}
	}
	return parseWorkloads(args)
}

// waitFlags are --wait and --timeout, for a command that changes something and waits a limited time for the result.
type waitFlags struct {
	wait    bool
	timeout time.Duration
}

func (w *waitFlags) addTo(cmd *cobra.Command, until string) {
	cmd.Flags().BoolVar(&w.wait, "wait", true, "Wait until "+until)
	w.addTimeoutTo(cmd)
}

// addTimeoutTo adds only --timeout, for a command that always waits.
func (w *waitFlags) addTimeoutTo(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&w.timeout, "timeout", install.DefaultTimeout, "Give up after this long")
}

// withTimeout calls work with a context that ends at the timeout.
func (w *waitFlags) withTimeout(ctx context.Context, work func(context.Context) error) error {
	if w.timeout <= 0 {
		return usageErrorf("--timeout must be more than 0, as in 5m")
	}
	ctx, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	return work(ctx)
}
