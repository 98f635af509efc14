package engine

import (
	"context"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
)

// labelledFleet describes each cluster's one node by words: its labels, and "cordoned", "full", "autoscaled" or "old".
type labelledFleet map[string]string

func (f labelledFleet) cluster(name string) *v1alpha1.RemoteCluster {
	has := func(word string) bool { return strings.Contains(f[name], word) }
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}}, Spec: corev1.NodeSpec{Unschedulable: has("cordoned")}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	if !has("full") {
		node.Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("10")}
	}
	for word := range strings.FieldsSeq(f[name]) {
		key, value, _ := strings.Cut(word, "=")
		node.Labels[key] = value
	}
	tally := capacity.NewTally("gpu")
	tally.AddNode(node)
	rc := &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
	rc.Spec.Autoscaled, rc.Spec.PrivilegedNamespaces = has("autoscaled"), &metav1.LabelSelector{}
	rc.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: v1alpha1.ReasonHeartbeat}}
	rc.Status.Protocol, rc.Status.Features, rc.Status.NativeWorkerPools = 2, []v1alpha1.Feature{v1alpha1.FeatureManifests}, true
	if rc.Status.Capacity = tally.Report(); has("old") {
		rc.Status.NodeLabels = v1alpha1.NodeLabelReport{}
	}
	return rc
}

type labelledReader struct {
	*memoryReader
	fleet *Fleet
}

func (r labelledReader) Capacity(_ context.Context, cluster string) (*v1alpha1.Capacity, []v1alpha1.Bundle, error) {
	return &r.fleet.RemoteClusters[cluster].Status.Capacity, nil, nil
}

func (f labelledFleet) gather(t *testing.T, kindName string, workload v1alpha1.Workload, spec string) *Snapshot {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte("{metadata: {namespace: team, name: w}, spec: {"+spec+"}}"), workload); err != nil {
		t.Fatal(err)
	}
	clusters := map[string]*v1alpha1.RemoteCluster{}
	for name := range f {
		clusters[name] = f.cluster(name)
	}
	kind, _ := kinds.Named(kindName)
	fleet := NewFleet(clusters)
	snapshot, err := New().Gather(t.Context(), labelledReader{&memoryReader{}, fleet}, Request{Kind: kind, Workload: workload, Fleet: fleet})
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func targetsOf(d *Decision) map[string]int32 {
	targets := map[string]int32{}
	for cluster, share := range d.Plan.Shares {
		targets[cluster] = share.Target
	}
	return targets
}

func TestSharesFollowNodeLabels(t *testing.T) {
	type counts = map[string]int32
	const required, none, down = "requireMatchingNodes: true", "it has no node with gpu=a100", "its nodes with gpu=a100 are cordoned or not ready"
	// Cluster a has the GPU, and 6 replicas select it.
	for name, c := range map[string]struct {
		placement, b string
		// running is the share that each cluster has already.
		running int32
		want    counts
		why     string
	}{
		"Weighted ignores labels":       {"", "gpu=t4", 0, counts{"a": 3, "b": 3}, ""},
		"Weighted, if asked":            {required, "gpu=t4", 0, counts{"a": 6}, none},
		"Duplicated":                    {required + ", strategy: Duplicated", "", 0, counts{"a": 6}, none},
		"Capacity":                      {"strategy: Capacity", "gpu=t4", 0, counts{"a": 6}, none},
		"Packed":                        {"strategy: Packed, preferences: [{clusterNames: [b]}]", "", 0, counts{"a": 6}, none},
		"an autoscaler may add one":     {required, "autoscaled", 0, counts{"a": 3, "b": 3}, ""},
		"an old agent":                  {required, "old", 0, counts{"a": 3, "b": 3}, ""},
		"a full node counts":            {required, "gpu=a100 full", 0, counts{"a": 3, "b": 3}, ""},
		"an upgrade moves nothing":      {"strategy: Capacity", "gpu=t4", 3, counts{"a": 3, "b": 3}, none},
		"the nodes are gone":            {required, "", 3, counts{"a": 6}, none},
		"a cordoned pool keeps a share": {required, "gpu=a100 cordoned", 3, counts{"a": 3, "b": 3}, down},
		"a cordoned pool gets no more":  {required, "gpu=a100 cordoned", 1, counts{"a": 5, "b": 1}, down},
	} {
		t.Run(name, func(t *testing.T) {
			s := labelledFleet{"a": "gpu=a100", "b": c.b}.gather(t, "Runner", &v1alpha1.Runner{},
				"image: v1, replicas: 6, nodeSelector: {gpu: a100}, placement: {"+c.placement+"}")
			s.Bundles = map[string]*v1alpha1.Bundle{}
			for cluster := range s.Fleet.RemoteClusters {
				if rendered, err := s.Render(cluster, s.Current.ID); err != nil {
					t.Fatal(err)
				} else if c.running > 0 {
					s.Bundles[cluster] = &v1alpha1.Bundle{Spec: v1alpha1.BundleSpec{Replicas: c.running, Rendered: rendered}}
				}
			}
			d := decide(t, s)
			if got := targetsOf(d); !maps.Equal(got, c.want) {
				t.Errorf("the targets are %v, want %v", got, c.want)
			}
			if c.why != "" && (d.Plan.Reasons["b"] != c.why || d.Plan.Placed && !strings.Contains(d.Plan.Message, "b: "+c.why)) {
				t.Errorf("b's reason is %q and the message %q, want %q", d.Plan.Reasons["b"], d.Plan.Message, c.why)
			}
		})
	}
}

func TestWhichPodsMustHaveANode(t *testing.T) {
	daemonSet := func(gpu string) string {
		return "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: " + gpu + "}, spec: {selector: {matchLabels: {app: x}}, " +
			"template: {metadata: {labels: {app: x}}, spec: {nodeSelector: {gpu: " + gpu + "}, containers: [{name: c, image: v1}]}}}}"
	}
	fleet := labelledFleet{"a": "gpu=a100", "b": "gpu=t4", "c": "ate.dev/sandboxClass=microvm"}
	for name, c := range map[string]struct {
		kind       string
		workload   v1alpha1.Workload
		spec, want string
	}{
		"a native pool of microVMs":     {"WorkerPool", &v1alpha1.WorkerPool{}, "replicas: 1, ateomImage: a, sandboxClass: microvm", "c"},
		"a pool of gVisor":              {"WorkerPool", &v1alpha1.WorkerPool{}, "replicas: 1, ateomImage: a, sandboxClass: gvisor", "abc"},
		"any pod of an undivided chart": {"ManifestWorkload", &v1alpha1.ManifestWorkload{}, "objects: {daemonset.apps/a100: " + daemonSet("a100") + ", daemonset.apps/t4: " + daemonSet("t4") + "}", "ab"},
		"no pod at all":                 {"ManifestWorkload", &v1alpha1.ManifestWorkload{}, "objects: {configmap/x: {apiVersion: v1, kind: ConfigMap, metadata: {name: x}}}", "abc"},
		"an override": {"Runner", &v1alpha1.Runner{},
			"replicas: 1, image: v1, nodeSelector: {gpu: a100}, overrides: [{clusterNames: [b], patch: {nodeSelector: {gpu: t4}}}]", "ab"},
	} {
		d := decide(t, fleet.gather(t, c.kind, c.workload, c.spec+", placement: {strategy: Duplicated, requireMatchingNodes: true}"))
		for cluster := range fleet {
			if _, got := d.Desired[cluster]; got != strings.Contains(c.want, cluster) {
				t.Errorf("%s: %s has a share: %t (%s)", name, cluster, got, d.Plan.Reasons[cluster])
			}
		}
	}
}
