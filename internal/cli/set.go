package cli

import (
	"context"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/internal/cli/edit"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// maxImageLine is long enough for two images with their digests.
const maxImageLine = 1024

func init() { register(setCommand) }

func setCommand(a *app) *cobra.Command {
	return withVerbs(&cobra.Command{
		Use:     "set",
		GroupID: groupChange,
		Short:   "Change a workload's images",
		Example: `  # Roll out a new image
  kubectl flotilla set image runner/ci runtime=example.com/runner:2`,
	}, "set image runner/ci runtime=IMAGE", setImageCommand(a))
}

func setImageCommand(a *app) *cobra.Command {
	var (
		flags changeFlags
		req   kinds.ImageRequest
	)
	cmd := &cobra.Command{
		Use:   "image KIND/NAME... CONTAINER=IMAGE...",
		Short: "Roll out new images for a workload's containers",
		Long: `Edit images in the spec. The change goes through the rollout like any other.
If the workload is applied from a file or from Git, change it there too.

A Runner's container is "runtime", a WorkerPool's is "worker", and that of
RemoteExecNodes is "ytserver". Others have the names that you gave them.
* stands for all, init containers included.`,
		Example: `  # Roll out a new image, and say why
  kubectl flotilla set image runner/ci runtime=runner:2 --change-cause "fix TLS"

  # Every container of one object in a ManifestWorkload
  kubectl flotilla set image flmw/shop '*=shop:2' --object deployment.apps/web`,
		ValidArgsFunction: a.completeImageArgs,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			names, assignments := splitAssignments(args)
			if req.Images, err = parseImages(assignments); err != nil {
				return err
			}
			return flags.each(cmd.Context(), a, names, func(t *rolloutTarget) error { return t.setImages(cmd.Context(), req, &flags) })
		},
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&req.InOverrides, "include-overrides", false, "Also replace the images that spec.overrides set")
	cmd.Flags().StringSliceVar(&req.Objects, "object", nil, "Edit only the ManifestWorkload's object with this `key`")
	completeFlag(cmd, "object", a.completeForWorkload(func(ctx context.Context, t *rolloutTarget) []string { return t.imageNames(ctx, kinds.ObjectKeys) }))
	return cmd
}

// splitAssignments splits the arguments before the first one of the form KEY=VALUE.
func splitAssignments(args []string) (names, assignments []string) {
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.Contains(arg, "=") }); i >= 0 {
		return args[:i], args[i:]
	}
	return args, nil
}

func parseImages(assignments []string) (map[string]string, error) {
	if len(assignments) == 0 {
		return nil, usageErrorf("give the image as CONTAINER=IMAGE, or as '*=IMAGE' for every container")
	}
	images := map[string]string{}
	for _, arg := range assignments {
		switch container, image, _ := strings.Cut(arg, "="); {
		case container == "" || image == "":
			return nil, usageErrorf("%q isn't CONTAINER=IMAGE: the workloads come first, and then the images", arg)
		case strings.ContainsFunc(image, func(r rune) bool { return r <= ' ' || r == '=' || r >= unicode.MaxASCII }):
			return nil, usageErrorf("%q isn't an image: write it like example.com/runner:2, with a space before the next container", image)
		case images[container] != "":
			return nil, usageErrorf("container %q is given twice", container)
		default:
			images[container] = image
		}
	}
	return images, nil
}

func (t *rolloutTarget) setImages(ctx context.Context, req kinds.ImageRequest, flags *changeFlags) error {
	var changed, left []kinds.ImageChange
	dryRun := bool(flags.dryRun)
	if _, err := t.writer.ForManifestFields().ChangeStrictly(ctx, t.query(), dryRun, func(w *unstructured.Unstructured) (err error) {
		if changed, left, err = t.kind().SetImages(w, req); len(changed) > 0 {
			edit.SetChangeCause(w, flags.cause)
		}
		return err
	}); err != nil {
		return err
	}
	switch {
	case len(changed) == 0:
		printLinef(t.Out, "%s is unchanged: its spec has that already.", t.Argument())
	case dryRun:
		printLinef(t.Out, "%s would get a new revision.", t.Argument())
	default:
		printLinef(t.Out, "%s gets a new revision.", t.Argument())
	}
	for _, c := range changed {
		printLinef(t.Out, "  %s", text.Line(c.String()+": "+c.Value+" → "+c.To, maxImageLine))
	}
	for _, c := range left {
		printLinef(t.ErrOut, "Warning: the clusters of an override keep its image, unless you add --include-overrides.\n  %s", text.Line(c.String()+": "+c.Value, maxImageLine))
	}
	if len(changed) > 0 {
		t.printNextStep(dryRun)
	}
	return nil
}

// completeImageArgs offers a workload, and after it its containers.
func (a *app) completeImageArgs(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	names, _ := splitAssignments(args)
	if _, name, _ := parseTarget(names); name == "" {
		return a.completeWorkloads(new(false))(cmd, args, typed)
	}
	found, directive := a.completeForWorkload(func(ctx context.Context, t *rolloutTarget) []string {
		return lists.Map(t.imageNames(ctx, kinds.ContainerNames), func(name string) string { return name + "=" })
	})(cmd, args, typed)
	return found, directive | cobra.ShellCompDirectiveNoSpace
}

// imageNames is for completion, so it returns nothing after an error.
func (t *rolloutTarget) imageNames(ctx context.Context, names func([]kinds.Image) []string) []string {
	w, err := t.writer.Get(ctx, t.query())
	if err != nil {
		return nil
	}
	return lists.Map(names(t.kind().Images(w)), func(name string) string { return text.Line(name, maxImageLine) })
}
