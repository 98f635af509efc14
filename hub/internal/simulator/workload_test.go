package simulator

import (
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
)

// version is the part of a workload's spec that makes a revision.
type version struct {
	image string
	// privileged adds a hostPath. big raises the requests to bigPod.
	privileged, big bool
	// privilegedInUS adds hostNetwork by an override for the region us.
	privilegedInUS bool
}

func (v version) behaviour() string {
	behaviour, _, _ := strings.Cut(v.image, "-")
	return behaviour
}

// mistake makes a spec invalid.
type mistake string

const (
	noMistake    mistake = "corrected"
	badOverride  mistake = "given a mistyped override"
	badPlacement mistake = "given an invalid selector"
)

// manifest is the workload as its user left it.
type manifest struct {
	version
	count              int32
	placement          *v1alpha1.Placement
	rollout            *v1alpha1.Rollout
	mistake            mistake
	approve, rebalance string
}

var inputs = &revision.Objects{RemoteYtsaurus: map[string]*v1alpha1.RemoteYtsaurus{
	"main": parse[v1alpha1.RemoteYtsaurus](`spec: {primaryMaster: {cellTag: 1, hostAddresses: [master.example.com]}}`),
}}

var execNodes = parse[v1alpha1.RemoteExecNodes](`spec: {
	remoteClusterSpec: {name: main}, privileged: false, volumeMounts: [{name: data, mountPath: /yt}],
	locations: [{locationType: ChunkCache, path: /yt/cache}, {locationType: Slots, path: /yt/slots}]}`)

func parse[T any](text string) *T {
	var value T
	if err := yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "\t", " ")), &value); err != nil {
		panic(fmt.Errorf("%s: %w", text, err))
	}
	return &value
}

func region(name string) v1alpha1.ClusterMatch {
	return v1alpha1.ClusterMatch{ClusterSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"region": name}}}
}

// object returns the manifest as exec nodes, which run as a StatefulSet, or as a PodSpecWorkload.
func (m *manifest) object(meta metav1.ObjectMeta, statefulSet bool) (kinds.Kind, v1alpha1.Workload) {
	meta.Annotations = map[string]string{v1alpha1.AnnotationApprove: m.approve, v1alpha1.AnnotationRebalance: m.rebalance}
	maps.DeleteFunc(meta.Annotations, func(_, value string) bool { return value == "" })
	cpu := int64(smallPod)
	if m.big {
		cpu = bigPod
	}
	resources := corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": *resource.NewQuantity(cpu, resource.DecimalSI)}}
	volume := corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
	if m.privileged {
		volume.VolumeSource = corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}}
	}

	var w v1alpha1.Workload
	name, hostNetwork := "PodSpecWorkload", `{"podSpec":{"hostNetwork":true}}`
	if statefulSet {
		nodes := execNodes.DeepCopy()
		resources.Requests["memory"] = resource.MustParse("1Gi")
		nodes.ObjectMeta, nodes.Spec.InstanceCount, nodes.Spec.CoreImage, nodes.Spec.Resources = meta, m.count, m.image, resources
		nodes.Spec.Volumes = []v1alpha1.ExecNodeVolume{{Name: volume.Name, EmptyDir: volume.EmptyDir, HostPath: volume.HostPath}}
		w, name, hostNetwork = nodes, "RemoteExecNodes", `{"hostNetwork":true}`
	} else {
		pods := &v1alpha1.PodSpecWorkload{ObjectMeta: meta}
		pods.Spec.Replicas = new(m.count)
		pods.Spec.PodSpec = corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: m.image, Resources: resources}}}
		if m.privileged {
			pods.Spec.PodSpec.Volumes = []corev1.Volume{volume}
		}
		w = pods
	}

	spec := w.FleetSpec()
	spec.Placement, spec.Rollout = m.placement, m.rollout
	if m.privilegedInUS {
		spec.Overrides = append(spec.Overrides, v1alpha1.Override{ClusterMatch: region("us"), Patch: runtime.RawExtension{Raw: []byte(hostNetwork)}})
	}
	switch m.mistake {
	case badOverride:
		spec.Overrides = append(spec.Overrides, v1alpha1.Override{ClusterMatch: region("eu"), Patch: runtime.RawExtension{Raw: []byte(`{"imagee":"x"}`)}})
	case badPlacement:
		spec.Placement = &v1alpha1.Placement{ClusterMatch: region("not a label value")}
	case noMistake:
	}
	kind, _ := kinds.Named(name)
	return kind, w
}
