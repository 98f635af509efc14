package cli

import (
	"bytes"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/wrap"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

func init() { register(wrapCommand) }

func wrapCommand(a *app) *cobra.Command {
	var (
		files   fileFlags
		options wrap.Options
		out     output
	)
	cmd := &cobra.Command{
		Use:     "wrap NAME -f FILE",
		GroupID: groupChange,
		Short:   "Print a chart's or any manifests as a ManifestWorkload",
		Long: `Print a ManifestWorkload that carries the given objects to the fleet. It needs
no hub, and changes no file.

The replicas of one Deployment or StatefulSet are divided among the clusters,
and each cluster with a share gets all the other objects. Secrets are printed
before the workload, data included, and labelled to propagate with it. The
divided object's HorizontalPodAutoscaler becomes a FleetAutoscaler.

The workload goes to the namespace that the input names. -n moves it to another.
Notes on standard error say what was left out, and what is left to do.`,
		Example: `  # Run a Helm chart across the fleet
  helm template ci gitlab/gitlab-runner | kubectl flotilla wrap ci -f - |
    kubectl apply -f -

  # Divide one of several Deployments, and see where it would run
  kubectl flotilla wrap shop -f manifests/ --divide deployment/web > fleet.yaml
  kubectl flotilla plan -f fleet.yaml

  # Start from what one cluster runs
  kubectl get deploy,svc -l app=web --context eu-1 -o yaml |
    kubectl flotilla wrap web -f -`,
		RunE: func(_ *cobra.Command, args []string) error {
			options.Name, options.Namespace = args[0], *a.kube.Namespace
			if err := options.Validate(); err != nil {
				return exitError{exitUsage, err}
			}
			if len(files.paths) == 0 {
				return usageErrorf("wrap needs -f with a file, a folder, or - for standard input")
			}
			documents, err := files.read(a)
			if err != nil {
				return err
			}
			result, err := wrap.Wrap(documents, options)
			if err != nil {
				return err
			}
			return a.printWrapped(result, &out)
		},
	}
	files.addTo(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 {
			return usageErrorf("wrap takes one name; give each file with its own -f, as in -f %s", args[len(args)-1])
		}
		return exactlyOneArg("the workload's name")(cmd, args)
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Divide, "divide", "", "The `KIND/NAME` whose replicas are divided, or none; needed if there are several")
	flags.StringVar((*string)(&options.Volumes), "volumes", "", "The `policy` for volume claims: Pinned never moves a share, Disposable moves it without its data")
	flags.StringVar((*string)(&options.Hooks), "hooks", "", "The `policy` for Helm hooks: drop, or each-cluster to run install and upgrade hooks there")
	for flag, values := range map[string][]string{
		"divide":  {wrap.DivideNone},
		"volumes": {string(v1alpha1.VolumesPinned), string(v1alpha1.VolumesDisposable)},
		"hooks":   {string(wrap.HooksDrop), string(wrap.HooksEachCluster)},
	} {
		completeFlag(cmd, flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
	}
	out.addTo(cmd, formatYAML, formatJSON)
	return cmd
}

func (a *app) printWrapped(result *wrap.Result, out *output) error {
	objects, err := result.Objects()
	if err != nil {
		return err
	}
	if out.format == formatJSON {
		err = out.encode(a, asList(objects))
	} else {
		err = a.printStream(objects, out)
	}
	if err != nil {
		return err
	}
	for _, note := range result.Notes {
		printLinef(a.ErrOut, "Note: %s", text.Line(note, maxLogLine))
	}
	for _, warning := range result.Warnings {
		printLinef(a.ErrOut, "Warning: %s", text.Line(warning, maxLogLine))
	}
	if len(result.Warnings) > 0 {
		printLinef(a.ErrOut, "-n changes only metadata and the subjects of bindings. For a chart, give the namespace to helm instead: helm template -n %s", result.Workload.Namespace)
	}
	printLinef(a.ErrOut, "%s", describeWrapped(result))
	return nil
}

// printStream prints all the documents or none, since the reader may be kubectl apply.
func (a *app) printStream(objects []map[string]any, out *output) (err error) {
	parts := make([][]byte, len(objects))
	for i, object := range objects {
		if parts[i], err = out.marshal(object); err != nil {
			return err
		}
	}
	_, err = a.Out.Write(bytes.Join(parts, []byte("---\n")))
	return err
}

func describeWrapped(result *wrap.Result) string {
	w := result.Workload
	wrapped := "Wrapped " + text.Count(len(w.Spec.Objects), "object")
	if len(w.Spec.Secrets) > 0 {
		wrapped += " and " + text.Count(len(w.Spec.Secrets), "Secret")
	}
	switch {
	case w.Spec.Divide == "":
		return wrapped + ". Nothing is divided: each selected cluster gets one copy."
	case result.Autoscaler != nil:
		return fmt.Sprintf("%s. The workload divides %s, and its FleetAutoscaler sets the count.", wrapped, w.Spec.Divide)
	case w.Spec.Replicas == nil:
		return fmt.Sprintf("%s. The workload divides %s, which gives no count: the fleet runs 1 replica until you scale it.", wrapped, w.Spec.Divide)
	default:
		return fmt.Sprintf("%s. The workload divides %s: %s in the whole fleet.", wrapped, w.Spec.Divide, text.Count(w.Count(), "replica"))
	}
}
