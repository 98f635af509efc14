package capacity

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// resources reads "cpu=4 memory=1Gi".
func resources(s string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for word := range strings.FieldsSeq(s) {
		name, amount, _ := strings.Cut(word, "=")
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

func node(name, allocatable string, taints ...corev1.Taint) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.NodeSpec{Taints: taints},
		Status: corev1.NodeStatus{
			Allocatable: resources("pods=110 " + allocatable),
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

func pod(on, requests string) *corev1.Pod {
	return &corev1.Pod{Spec: corev1.PodSpec{
		NodeName: on, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: resources(requests)}}},
	}}
}

func requesting(requests string) Pod { return PodOf(&pod("", requests).Spec) }

func reportOf(nodes []*corev1.Node, pods ...*corev1.Pod) *v1alpha1.Capacity {
	tally := NewTally()
	for _, n := range nodes {
		tally.AddNode(n)
	}
	for _, p := range pods {
		tally.AddPod(p, p.Labels[v1alpha1.LabelBundle])
	}
	return new(tally.Report())
}

func TestFit(t *testing.T) {
	cordoned, unready, ended := node("cordoned", "cpu=64"), node("unready", "cpu=64"), pod("a", "cpu=4")
	cordoned.Spec.Unschedulable, unready.Status.Conditions, ended.Status.Phase = true, nil, corev1.PodSucceeded
	gpu := node("gpu", "cpu=16 nvidia.com/gpu=4", corev1.Taint{Key: "gpu", Value: "yes", Effect: corev1.TaintEffectNoSchedule})
	report := reportOf(
		[]*corev1.Node{node("a", "cpu=8 memory=8Gi"), node("b", "cpu=4 memory=8Gi"), gpu, cordoned, unready},
		pod("a", "cpu=4"), pod("gpu", "nvidia.com/gpu=1"), pod("", "cpu=1"), ended,
	)
	if report.Allocatable.MilliCPU != 28_000 || report.Free.MilliCPU != 24_000 {
		t.Errorf("the sums are %+v and %+v", report.Allocatable, report.Free)
	}

	limited := &corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: resources("nvidia.com/gpu=1")}}}}
	tolerating := func(value string) Pod {
		limited.Tolerations = []corev1.Toleration{{Key: "gpu", Value: value}}
		return PodOf(limited)
	}
	for name, tc := range map[string]struct {
		pod  Pod
		want int64
	}{
		"by node, not by sum":   {requesting("cpu=8"), 0},
		"by CPU":                {requesting("cpu=1500m"), 4},
		"by memory":             {requesting("cpu=1m memory=3Gi"), 4},
		"by pods":               {requesting(""), 219},
		"a GPU behind a taint":  {requesting("nvidia.com/gpu=1"), 0},
		"a GPU, by its limit":   {tolerating("yes"), 3},
		"another taint's value": {tolerating("no"), 0},
		"beyond any number":     {requesting("cpu=1e30 memory=1e30"), 0},
	} {
		if got := FreeOf(report).Fit(tc.pod); got != tc.want {
			t.Errorf("%s: %d fit, want %d", name, got, tc.want)
		}
	}
}

func TestReserve(t *testing.T) {
	free := FreeOf(reportOf([]*corev1.Node{node("a", "cpu=8"), node("b", "cpu=8"), node("c", "cpu=8")}))
	free.Reserve(requesting("cpu=100"), 5)
	free.Reserve(requesting("cpu=2"), 2)
	if big, small := free.Fit(requesting("cpu=8")), free.Fit(requesting("cpu=2")); big != 1 || small != 10 {
		t.Errorf("%d big and %d small pods fit", big, small)
	}
	if free.Reserve(requesting("cpu=2"), 50); free.Fit(requesting("cpu=1m")) != 0 {
		t.Error("a full cluster has free capacity")
	}
}

func TestLargeClusterGivesASmallReportThatNeverOverstates(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var nodes []*corev1.Node
	for i := range 2000 {
		nodes = append(nodes, node(fmt.Sprint(i), fmt.Sprintf("cpu=%dm memory=%dMi nvidia.com/gpu=%d",
			random.IntN(64_000), random.IntN(256_000), random.IntN(9)*(i%10/9))))
	}
	report := reportOf(nodes)
	if data, err := json.Marshal(report); err != nil || len(data) > 8192 || len(report.NodeShapes) > v1alpha1.MaxNodeShapes {
		t.Errorf("the report has %d shapes and %d bytes: %v", len(report.NodeShapes), len(data), err)
	}
	random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	if !reflect.DeepEqual(report, reportOf(nodes)) {
		t.Error("the report depends on the nodes' order")
	}
	for _, requests := range []string{"cpu=100m", "cpu=2 memory=8Gi", "cpu=16 memory=64Gi", "cpu=4 nvidia.com/gpu=2"} {
		var truth int64
		for _, n := range nodes {
			truth += AmountsOf(n.Status.Allocatable).podsThatFit(requesting(requests).Requests)
		}
		got := FreeOf(report).Fit(requesting(requests))
		if t.Logf("%s: %d of %d", requests, got, truth); got > truth || got < truth/3 {
			t.Errorf("%s: %d fit by the report, and %d by the nodes", requests, got, truth)
		}
	}
}

func TestPending(t *testing.T) {
	running, stopping := pod("a", ""), pod("a", "")
	running.Labels = map[string]string{v1alpha1.LabelBundle: "runner-ci-0123456789abcdef0123"}
	stopping.Labels, stopping.DeletionTimestamp = running.Labels, &metav1.Time{}
	counted := CountedOf(reportOf([]*corev1.Node{node("a", "")}, running, stopping))
	// The Bundle's status is ahead of the report.
	status := &v1alpha1.BundleStatus{ScheduledReplicas: 3}
	if got := counted.Pending("runner-ci-0123456789abcdef0123", 4, status); got != 3 {
		t.Errorf("%d are pending, want 3", got)
	}

	many := map[string]int{}
	for i := range 5000 {
		many[names.Hash(20, fmt.Sprint(i))] = 1
	}
	report := &v1alpha1.Capacity{Counted: encodeCounted(many)}
	if got := CountedOf(report).Pending("left-out", 4, status); got != 1 || len(report.Counted) > v1alpha1.MaxCountedLength {
		t.Errorf("%d are pending by a list of %d bytes", got, len(report.Counted))
	}
}

func TestAbsurdReportOverflowsNothing(t *testing.T) {
	huge := v1alpha1.Resources{MilliCPU: math.MaxInt64, Pods: math.MaxInt64}
	report := &v1alpha1.Capacity{NodeShapes: []v1alpha1.NodeShape{{Nodes: maxNodes, Free: huge}}, Counted: "=== a=-5 b=99999999999 \x1b"}
	free := FreeOf(report)
	free.Reserve(requesting("cpu=1e30"), CountedOf(report).Pending("a", 100_000, &v1alpha1.BundleStatus{}))
	if got := free.Fit(requesting("cpu=1m")); got != maxPods {
		t.Errorf("%d fit", got)
	}
}

func TestAPodToleratesTheTaintOfAnExtendedResourceThatItRequests(t *testing.T) {
	const gpu = "nvidia.com/gpu"
	limits := []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: resources(gpu + "=1")}}}
	for name, tc := range map[string]struct {
		taint  string
		effect corev1.TaintEffect
		pod    Pod
		want   int64
	}{
		"by a request":              {gpu, corev1.TaintEffectNoSchedule, requesting(gpu + "=2"), 2},
		"by a limit":                {gpu, corev1.TaintEffectNoSchedule, PodOf(&corev1.PodSpec{Containers: limits}), 4},
		"by an init container":      {gpu, corev1.TaintEffectNoSchedule, PodOf(&corev1.PodSpec{InitContainers: limits}), 4},
		"not without a request":     {gpu, corev1.TaintEffectNoSchedule, requesting("cpu=1"), 0},
		"not NoExecute":             {gpu, corev1.TaintEffectNoExecute, requesting(gpu + "=1"), 0},
		"not another's":             {"amd.com/gpu", corev1.TaintEffectNoSchedule, requesting(gpu + "=1"), 0},
		"not a built-in resource's": {"cpu", corev1.TaintEffectNoSchedule, requesting("cpu=1"), 0},
		"not Kubernetes' own":       {"kubernetes.io/x", corev1.TaintEffectNoSchedule, requesting("kubernetes.io/x=1"), 0},
	} {
		tainted := node("n", "cpu=16 kubernetes.io/x=1 "+gpu+"=4", corev1.Taint{Key: tc.taint, Value: "present", Effect: tc.effect})
		if got := FreeOf(reportOf([]*corev1.Node{tainted})).Fit(tc.pod); got != tc.want {
			t.Errorf("%s: %d fit, want %d", name, got, tc.want)
		}
	}
	if requesting("cpu=1").FitsInPlaceOf(requesting("cpu=1 " + gpu + "=1")) {
		t.Error("a pod that no longer requests a GPU is taken to fit on the GPU's tainted node")
	}
}
