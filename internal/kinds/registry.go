// Package kinds lists the workload kinds, and gives the hub and the plugin one interface to all of them.
// A new kind is a type in api/v1alpha1, a folder here and one entry in this file.
package kinds

import (
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes"
	"github.com/flotilla-fleet/flotilla/internal/kinds/manifests"
	"github.com/flotilla-fleet/flotilla/internal/kinds/podspec"
	"github.com/flotilla-fleet/flotilla/internal/kinds/runner"
	"github.com/flotilla-fleet/flotilla/internal/kinds/workerpool"
)

var registry = []Kind{
	define[v1alpha1.WorkerPool]("workerpools", workerpool.Render, inheritsLabels, readsNativeWorkerPools,
		hasImages(workerpool.Images), checksRestart(workerpool.CheckRestart), allowsDuplicates("template.resources.claims")),
	define[v1alpha1.RemoteExecNodes]("remoteexecnodes", execnodes.Render, runsStatefulSet, readsAddress,
		readsInputs(execnodes.InputNames, "name", "remoteClusterSpec", "configOverrides"), summarizes(execnodes.Summarize),
		hasImages(execnodes.Images), allowsDuplicates("volumeMounts.bindMountOptions")),
	define[v1alpha1.Runner]("runners", runner.Render, hasImages(runner.Images), allowsDuplicates("env", "imagePullSecrets")),
	define[v1alpha1.PodSpecWorkload]("podspecworkloads", podspec.Render, inheritsLabels, inheritsAnnotations,
		hasImages(podspec.Images), allowsDuplicates("podSpec")),
	define[v1alpha1.ManifestWorkload]("manifestworkloads", manifests.Render, carriesManifests,
		constrains(manifests.Constraints), merges(manifests.Patch, manifests.Affected),
		hasImages(manifests.Images), checksRestart(manifests.CheckRestart)),
}

// All returns every kind, always in the same order.
func All() []Kind { return slices.Clone(registry) }

// Named finds a kind by its exact name, such as "Runner".
func Named(name string) (Kind, bool) {
	for _, k := range registry {
		if k.Name == name {
			return k, true
		}
	}
	return Kind{}, false
}
