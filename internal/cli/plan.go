package cli

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/cli/preview"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

func init() { register(planCommand) }

type planFlags struct {
	preview.Options

	files fileFlags
	out   output
	check bool
}

func planCommand(a *app) *cobra.Command {
	var p planFlags
	cmd := &cobra.Command{
		Use:     "plan (-f FILE | --without CLUSTER)",
		GroupID: groupChange,
		Short:   "Show what an edit, or the loss of a cluster, would do",
		Long: `Show each workload's shares now and once all moves are over, why the other
clusters get none, and where pods would restart. Nothing is written.

It runs the hub's own planner on the fleet as it is, and has the API server
check each manifest in a dry run. Other objects in the files, such as a
ConfigMap or a RemoteCluster, count for every workload that they affect.

--without supposes that a cluster falls silent for good. It covers every
namespace, unless you give -n.`,
		Example: `  # Before applying
  kubectl flotilla plan -f ci.yaml

  # The objects that each cluster would get
  kubectl flotilla plan -f ci.yaml --render

  # Fail unless every replica would find a place without eu-1
  kubectl flotilla plan --without eu-1 --check`,
		RunE: func(cmd *cobra.Command, _ []string) error { return p.run(cmd.Context(), a) },
	}
	p.files.addTo(cmd)
	p.out.addTo(cmd, formatWide, formatJSON, formatYAML)
	flags := cmd.Flags()
	flags.StringSliceVar(&p.Without, "without", nil, "Suppose that these `clusters` are lost")
	flags.BoolVar(&p.Render, "render", false, "Print the objects, and the plan on standard error")
	flags.BoolVar(&p.check, "check", false, "Exit with code 3 if any replica, or a new revision, would have no cluster")
	completeFlag(cmd, "without", a.completeClusters())
	return cmd
}

func (p *planFlags) run(ctx context.Context, a *app) (err error) {
	if len(p.files.paths) == 0 && len(p.Without) == 0 {
		return usageErrorf("plan needs -f with manifests, or --without with a cluster")
	}
	if len(p.files.paths) > 0 {
		if p.Documents, err = p.files.read(a); err != nil {
			return err
		}
	}
	if p.Namespace, err = a.namespace(); err != nil {
		return err
	}
	p.ExplicitNamespace = *a.kube.Namespace != ""
	reader, err := a.reader()
	if err != nil {
		return err
	}
	writer, err := a.writer()
	if err != nil {
		return err
	}
	plan, err := preview.Run(ctx, reader, writer, p.Options)
	if err != nil {
		return err
	}
	if err := p.print(a, plan); err != nil {
		return err
	}
	if err := plan.Refusal(); err != nil || !p.check {
		return err
	}
	if err := plan.Check(); err != nil {
		return exitError{exitNotReady, err}
	}
	return nil
}

// print keeps standard output valid YAML under --render.
func (p *planFlags) print(a *app, plan *view.Plan) error {
	if !p.Render || !p.out.humanReadable() {
		return printModel(a, &p.out, printing.Plan, plan)
	}
	objects, err := printing.PlannedManifests(plan)
	if err != nil {
		return err
	}
	if _, err := a.Out.Write(objects); err != nil {
		return err
	}
	s := screen.Of(a.ErrOut)
	_, err = io.WriteString(a.ErrOut, s.Render(printing.Plan(plan, s, time.Now())))
	return err
}
