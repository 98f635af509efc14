package cli

import (
	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
)

// fileFlags are -f and -R, as kubectl has them.
type fileFlags struct {
	paths     []string
	recursive bool
}

func (f *fileFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.paths, "filename", "f", nil, "A `file` or folder of manifests, or - for standard input; may be repeated")
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "R", false, "Read subfolders too")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usageErrorf("%s takes no arguments; give each file with its own -f, as in -f %s", cmd.Name(), args[0])
		}
		return nil
	}
}

func (f *fileFlags) read(a *app) ([]*manifest.Document, error) {
	return manifest.Read(f.paths, f.recursive, a.In)
}
