package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing"
	"github.com/flotilla-fleet/flotilla/internal/version"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
)

func init() { register(versionCommand) }

func versionCommand(a *app) *cobra.Command {
	var (
		out        output
		clientOnly bool
	)
	readHub := func(ctx context.Context, into *view.Versions) error {
		hub, err := a.reader()
		if err != nil {
			return err
		}
		return load.Versions(ctx, hub, into)
	}
	cmd := &cobra.Command{
		Use:     "version",
		GroupID: groupOther,
		Short:   "Show the versions of the plugin, the hub and the agents",
		Example: `  # See which agents have yet to be upgraded
  kubectl flotilla version

  # Only the plugin's, with no hub
  kubectl flotilla version --client`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			versions := &view.Versions{Plugin: version.String()}
			if !clientOnly {
				err = readHub(cmd.Context(), versions)
			}
			return errors.Join(printModel(a, &out, printing.Versions, versions), err)
		},
	}
	cmd.Flags().BoolVar(&clientOnly, "client", false, "Don't contact the hub")
	out.addTo(cmd, formatJSON, formatYAML)
	return cmd
}
