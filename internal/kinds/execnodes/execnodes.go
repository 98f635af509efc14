// Package execnodes renders a RemoteExecNodes: a StatefulSet of YTsaurus exec nodes, its Services
// and its configs.
package execnodes

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/ytconfig"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

var spec = field.NewPath("spec")

// nodeGroup is a group of exec nodes on one cluster.
type nodeGroup struct {
	*v1alpha1.RemoteExecNodesFields
	ctx render.Context
	// cri is nil if jobs don't run in containers.
	cri   *ytconfig.CRI
	names childNames
	// address is what a node registers as. It is known once the node's config is patched.
	address string
}

// InputNames names the hub objects that Render reads for the workload of that name.
func InputNames(fields v1alpha1.RemoteExecNodesFields, workload string) render.InputNames {
	n := nodeGroup{RemoteExecNodesFields: &fields, ctx: render.Context{Workload: v1alpha1.WorkloadReference{Name: workload}}}
	// A combination of overrides can select any ConfigMap and any CRI service, so list the keys for all of them.
	inputs := render.InputNames{Ytsaurus: []string{fields.RemoteClusterSpec.Name}, Keys: n.patchKeys(nodeConfig, ytconfig.NodeFile)}
	for _, file := range ytconfig.CRIFiles() {
		inputs.Keys = append(inputs.Keys, n.patchKeys(jobsConfig, file)...)
	}
	if fields.ConfigOverrides != nil {
		inputs.ConfigMaps = []string{fields.ConfigOverrides.Name}
	}
	return inputs
}

// Render makes the objects of a RemoteExecNodes for one cluster. The fields must be valid
// according to the CRD. An error names the first invalid field.
func Render(fields v1alpha1.RemoteExecNodesFields, ctx render.Context) (render.Output, error) {
	f := fields.DeepCopy()
	n := nodeGroup{RemoteExecNodesFields: f, ctx: ctx, cri: ytconfig.CRIOf(f)}
	if err := n.check(); err != nil {
		return render.Output{}, err
	}
	var err error
	if n.names, err = n.chooseNames(); err != nil {
		return render.Output{}, err
	}
	files := n.nodeFiles()
	config, err := n.configMap(nodeConfig, files)
	if err != nil {
		return render.Output{}, err
	}
	n.names.config, n.address = config.Name, nodeAddress(files[ytconfig.NodeFile])
	configMaps := []render.Object{config}
	if n.cri.Managed() {
		jobs, err := n.configMap(jobsConfig, n.cri.Files())
		if err != nil {
			return render.Output{}, err
		}
		n.names.jobsConfig, configMaps = jobs.Name, append(configMaps, jobs)
	}
	pod, err := n.pod()
	if err != nil {
		return render.Output{}, err
	}
	set := n.statefulSet(pod)
	out := render.Output{
		Objects: append(configMaps, n.headlessService(), n.monitoringService(), set), ScaleTarget: set,
		Selector: n.selector(), HubImage: n.hubImageField(&set.Spec.Template.Spec),
	}
	if s := f.UpdateStrategy; s != nil {
		out = out.WithUpdateStrategy(&v1alpha1.UpdateStrategy{MaxUnavailable: s.MaxUnavailable, MinReadySeconds: s.MinReadySeconds})
	}
	if n.mountsPullSecret() {
		out.PullSecretVolumes = []string{pullSecretVolume}
	}
	// With hostNetwork, an exec node uses the host's name.
	if !f.HostNetwork {
		out.Variant.DNSSuffix = n.names.headless + n.namespaceDomain()
	}
	return out, nil
}

// Summarize derives releaseStatus from the rest of w's status.
func Summarize(w *v1alpha1.RemoteExecNodes) {
	s := &w.Status
	needed := min(ptr.Deref(w.Spec.MinReadyInstanceCount, s.DesiredReplicas), s.DesiredReplicas)
	// The totals don't say which pods are ready, so assume that every old pod is ready.
	readyAndCurrent := max(0, s.ReadyReplicas-max(0, s.Replicas-s.UpdatedReplicas))
	// While Stalled, the totals describe an earlier spec.
	current := s.ObservedGeneration == w.Generation && !meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionStalled)

	s.ReleaseStatus = v1alpha1.ReleasePending
	if current && readyAndCurrent >= needed && s.Replicas <= s.DesiredReplicas {
		s.ReleaseStatus = v1alpha1.ReleaseRunning
	}
}
