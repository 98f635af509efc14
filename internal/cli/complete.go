package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// completionTimeout is how long a press of Tab may hold up the shell.
const completionTimeout = 3 * time.Second

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	utilruntime.Must(cmd.RegisterFlagCompletionFunc(flag, complete))
}

func (a *app) completeKubeFlags(root *cobra.Command) {
	completeFlag(root, "context", completeContexts(func() *genericclioptions.ConfigFlags { return a.kube }))
	completeFlag(root, "namespace", a.completeNames(read.Query{Resource: corev1.SchemeGroupVersion.WithResource("namespaces")}))
}

// completionsFor keeps the candidates that start with the typed text.
func completionsFor(candidates []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return slices.DeleteFunc(candidates, func(c string) bool { return !strings.HasPrefix(c, typed) }), cobra.ShellCompDirectiveNoFileComp
}

func completeContexts(flags func() *genericclioptions.ConfigFlags) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		config, _ := flags().ToRawKubeConfigLoader().RawConfig()
		return completionsFor(slices.Sorted(maps.Keys(config.Contexts)), typed)
	}
}

// completeFromHub completes with names read from the hub. After an error it offers nothing, because a prompt
// can't show errors.
func (a *app) completeFromHub(candidates func(ctx context.Context, hub *read.Hub, args []string, typed string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		hub, err := a.reader()
		if err != nil {
			return completionsFor(nil, typed)
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		return completionsFor(candidates(ctx, hub, args, typed), typed)
	}
}

func (a *app) completeNames(q read.Query) cobra.CompletionFunc {
	return a.completeFromHub(func(ctx context.Context, hub *read.Hub, args []string, _ string) (names []string) {
		objects, _ := read.List[metav1.PartialObjectMetadata](ctx, hub, q)
		for i := range objects {
			if !slices.Contains(args, objects[i].Name) {
				names = append(names, objects[i].Name)
			}
		}
		return names
	})
}

// completeForWorkload completes from the workload that the command line names.
func (a *app) completeForWorkload(candidates func(context.Context, *rolloutTarget) []string) cobra.CompletionFunc {
	return a.completeFromHub(func(ctx context.Context, _ *read.Hub, args []string, _ string) []string {
		names, _ := splitAssignments(args)
		kinds, name, err := parseWorkloads(names)
		if err != nil || name == "" {
			return nil
		}
		targets, err := a.rolloutTargets(ctx, view.Scope{Kinds: kinds, Name: name})
		if err != nil {
			return nil
		}
		return candidates(ctx, targets[0])
	})
}

// revisionIDs describes each ID, because a hash says nothing by itself.
func revisionIDs(ctx context.Context, t *rolloutTarget) (ids []string) {
	const maxDescription = 60
	history, err := load.History(ctx, t.reader, &t.Workload)
	if err != nil {
		return nil
	}
	for _, r := range slices.Backward(history.Revisions) {
		ids = append(ids, cobra.CompletionWithDesc(r.ID, text.Line(r.Summary(), maxDescription)))
	}
	return ids
}

func currentRevision(_ context.Context, t *rolloutTarget) []string {
	if t.Revision == "" {
		return nil
	}
	return []string{t.Revision}
}

func stageNames(_ context.Context, t *rolloutTarget) []string {
	if t.Rollout == nil {
		return nil
	}
	return lists.Map(t.Rollout.Stages, func(s v1alpha1.StageStatus) string { return s.Name })
}

// completeClusters offers the RemoteClusters that the command line doesn't have yet.
func (a *app) completeClusters() cobra.CompletionFunc { return a.completeNames(read.RemoteClusters) }

// completeSeenClusters offers the clusters that "clusters" shows. For a tenant, those are the ones that its workloads use.
func (a *app) completeSeenClusters() cobra.CompletionFunc {
	return a.completeFromHub(func(ctx context.Context, hub *read.Hub, _ []string, _ string) []string {
		namespace, err := a.namespace()
		if err != nil {
			return nil
		}
		fleet, err := load.Fleet(ctx, hub, view.FleetScope{Workloads: view.Scope{Namespace: namespace}})
		if err != nil {
			return nil
		}
		return lists.Map(fleet.Clusters, func(c view.Cluster) string { return c.Name })
	})
}

// completeWorkloads offers workloads in the forms that parseTarget accepts.
func (a *app) completeWorkloads(allNamespaces *bool) cobra.CompletionFunc {
	return a.completeFromHub(func(ctx context.Context, hub *read.Hub, args []string, typed string) (names []string) {
		namespace, err := a.namespace()
		if err != nil || len(args) > 1 {
			return nil
		}
		scope := view.Scope{Namespace: namespace, All: *allNamespaces}
		// If a kind has been typed, in any spelling, complete only the name.
		word, _, prefix := strings.Cut(typed, "/")
		if len(args) == 1 {
			word, prefix = args[0], false
		}
		if kind, ok := view.ParseKind(word); ok && (prefix || len(args) == 1) {
			scope.Kinds = []view.Kind{kind}
		} else if len(args) == 1 {
			return nil
		}
		found, err := load.Workloads(ctx, hub, scope)
		if err != nil {
			return nil
		}
		for _, w := range found.Workloads {
			switch {
			case scope.Kinds == nil:
				names = append(names, w.Argument())
			case prefix:
				names = append(names, word+"/"+w.Name)
			default:
				names = append(names, w.Name)
			}
		}
		slices.Sort(names)
		return slices.Compact(names)
	})
}
