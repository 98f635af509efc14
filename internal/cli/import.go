package cli

import (
	"bytes"
	"slices"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/cli/convert"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

func init() { register(importCommand) }

func importCommand(a *app) *cobra.Command {
	var (
		files fileFlags
		out   output
	)
	cmd := &cobra.Command{
		Use:     "import -f FILE",
		GroupID: groupChange,
		Short:   "Print single-cluster manifests as Flotilla's",
		Long: `Convert the manifests of a WorkerPool, RemoteExecNodes, RemoteYtsaurus, Runner,
PodSpecWorkload or ResourceBundleState from its upstream project. It needs no
hub, and changes no file.

Comments and anchors are kept, and what a cluster added, such as status, is
dropped. Other documents pass through, except Secrets, which are never printed.
A workload's autoscaler on CPU or memory becomes a FleetAutoscaler.
Notes on standard error say what else each workload needs.

For a Helm chart, a plain Deployment or any other manifests, use "wrap".`,
		Example: `  # Convert a folder, and see where its workloads would run
  kubectl flotilla import -f manifests/ > fleet.yaml
  kubectl flotilla plan -f fleet.yaml

  # Take what one cluster runs to the whole fleet
  kubectl get workerpools.ate.dev --context eu-1 -o yaml |
    kubectl flotilla import -f -`,
		RunE: func(*cobra.Command, []string) error {
			if len(files.paths) == 0 {
				return usageErrorf("import needs -f with a file, a folder, or - for standard input")
			}
			documents, err := files.read(a)
			if err != nil {
				return err
			}
			return a.importDocuments(documents, &out)
		},
	}
	files.addTo(cmd)
	out.addTo(cmd, formatYAML, formatJSON)
	return cmd
}

func (a *app) importDocuments(documents []*manifest.Document, out *output) error {
	converted, err := convert.ToFlotilla(documents)
	if err != nil {
		return err
	}
	shown := slices.DeleteFunc(slices.Clone(documents), (*manifest.Document).IsSecret)
	if err := a.printDocuments(shown, out); err != nil {
		return err
	}
	notes := slices.Concat(convert.Advice(documents), convert.Unconverted(documents))
	for _, d := range documents {
		if d.IsSecret() {
			notes = append(notes, d.String()+" is left out, so that its data isn't printed. Apply it from "+d.File+".")
		}
	}
	for _, note := range notes {
		printLinef(a.ErrOut, "Note: %s", text.Line(note, maxLogLine))
	}
	printLinef(a.ErrOut, "Converted %s, and passed %d through.", text.Count(len(converted), "object"), len(shown)-len(converted))
	return nil
}

func (a *app) printDocuments(documents []*manifest.Document, out *output) error {
	if out.format == formatJSON {
		items := make([]map[string]any, len(documents))
		for i, d := range documents {
			items[i] = d.Object.Object
		}
		return out.encode(a, asList(items))
	}
	parts := make([][]byte, len(documents))
	for i, d := range documents {
		var err error
		if parts[i], err = d.YAML(); err != nil {
			return err
		}
	}
	_, err := a.Out.Write(bytes.Join(parts, []byte("---\n")))
	return err
}
