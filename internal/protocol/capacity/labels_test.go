package capacity

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// labelled gives a node the labels "a=1 b=2".
func labelled(n *corev1.Node, labels string) *corev1.Node {
	n.Labels = map[string]string{}
	for word := range strings.FieldsSeq(labels) {
		key, value, _ := strings.Cut(word, "=")
		n.Labels[key] = value
	}
	return n
}

func reportWithKeys(keys string, nodes []*corev1.Node, pods ...*corev1.Pod) *v1alpha1.Capacity {
	tally := NewTally(strings.Fields(keys)...)
	for _, n := range nodes {
		tally.AddNode(n)
	}
	for _, p := range pods {
		tally.AddPod(p, "")
	}
	return new(tally.Report())
}

// selecting returns a pod of one CPU with those fields in its spec.
func selecting(t *testing.T, fields string) Pod {
	t.Helper()
	spec := &pod("", "cpu=1").Spec
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), spec); err != nil {
		t.Fatal(err)
	}
	return PodOf(spec)
}

func affinity(terms string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}"
}

func TestFitByLabels(t *testing.T) {
	cordoned := labelled(node("cordoned", "cpu=64"), "gpu=t4")
	cordoned.Spec.Unschedulable = true
	report := reportWithKeys("gpu kubernetes.io/arch", []*corev1.Node{
		labelled(node("plain", "cpu=1"), "kubernetes.io/arch=amd64 zone=a"), labelled(node("arm", "cpu=2"), "kubernetes.io/arch=arm64"),
		labelled(node("a100", "cpu=4"), "kubernetes.io/arch=amd64 gpu=a100"), labelled(node("full", "cpu=8 pods=1"), "gpu=h100"), cordoned,
	}, pod("full", ""))
	const either = "{matchExpressions: [{key: gpu, operator: In, values: [b200, l4]}]}, {matchExpressions: [{key: gpu, operator: DoesNotExist}]}"
	for fields, want := range map[string]struct {
		fit       int64
		match     Match
		described string
	}{
		"": {7, MatchSchedulable, ""},
		"nodeSelector: {kubernetes.io/arch: arm64}":                                             {2, MatchSchedulable, "kubernetes.io/arch=arm64"},
		"nodeSelector: {gpu: a100, zone: unreported}":                                           {4, MatchSchedulable, "gpu=a100"},
		"nodeSelector: {gpu: h100}":                                                             {0, MatchSchedulable, "gpu=h100"},
		"nodeSelector: {gpu: t4}":                                                               {0, MatchUnschedulable, "gpu=t4"},
		"nodeSelector: {gpu: a100, kubernetes.io/arch: arm64}":                                  {0, MatchNone, "gpu=a100 and kubernetes.io/arch=arm64"},
		"nodeSelector: {ate.dev/sandboxClass: microvm}":                                         {0, MatchNone, "ate.dev/sandboxClass=microvm"},
		"nodeSelector: {kubernetes.io/arch: amd64}, " + affinity(either):                        {1, MatchSchedulable, "kubernetes.io/arch=amd64 and (gpu in (b200, l4) or !gpu)"},
		affinity(either + ", {matchFields: [{key: metadata.name, operator: In, values: [x]}]}"): {7, MatchSchedulable, ""},
		affinity("{}, {matchExpressions: [{key: gpu, operator: Exists}]}"):                      {4, MatchSchedulable, "gpu"},
	} {
		p := selecting(t, fields)
		fit, match, described := FreeOf(report).Fit(p), p.Nodes.Match(NodeLabelsOf(report)), p.Nodes.Describe(report.NodeLabels.Keys)
		if fit != want.fit || match != want.match || described != want.described {
			t.Errorf("%s: %d fit, the match is %d, and it reads %q; want %+v", fields, fit, match, described, want)
		}
	}
}

func TestAReportOfRelease1MatchesEveryPod(t *testing.T) {
	arm := selecting(t, "nodeSelector: {kubernetes.io/arch: arm64}")
	rolledBack := reportWithKeys("", []*corev1.Node{labelled(node("a", "cpu=4"), "kubernetes.io/arch=amd64")})
	rolledBack.NodeShapes[0].Labels = nil
	for name, report := range map[string]*v1alpha1.Capacity{"never upgraded": {NodeShapes: rolledBack.NodeShapes}, "rolled back": rolledBack} {
		if got := FreeOf(report).Fit(arm); got != 4 {
			t.Errorf("%s: %d fit, want 4", name, got)
		}
	}
}

func TestReservationsAndUpdatesKeepToTheirNodes(t *testing.T) {
	report := reportWithKeys("pool", []*corev1.Node{labelled(node("a", "cpu=8"), "pool=a"), labelled(node("b", "cpu=2"), "pool=b")}, pod("a", "cpu=4"))
	a, b, c, anywhere := selecting(t, "nodeSelector: {pool: a}"), selecting(t, "nodeSelector: {pool: b}"), selecting(t, "nodeSelector: {pool: c}"), selecting(t, "")
	free, reserved := FreeOf(report), FreeOf(report)
	reserved.Reserve(b, 1)
	got := []int64{reserved.Fit(a), reserved.Fit(b), free.FitInPlaceOf(b, a, 4), free.FitInPlaceOf(anywhere, a, 4), free.FitInPlaceOf(c, a, 4), free.FitIfEmpty(c)}
	if want := []int64{4, 1, 2, 10, 0, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if !anywhere.Nodes.Covers(a.Nodes, report.NodeLabels) || a.Nodes.Covers(anywhere.Nodes, report.NodeLabels) {
		t.Error("only the pod without a selector runs wherever the other does")
	}
}

func TestAKeyWithTooManyValuesIsGivenUp(t *testing.T) {
	var nodes []*corev1.Node
	for i := range 100 {
		nodes = append(nodes, labelled(node(fmt.Sprint(i), "cpu=1"), fmt.Sprintf("host=h%d gpu=g%d", i, i%20)))
	}
	report := reportWithKeys("host gpu", nodes)
	if keys := report.NodeLabels.Keys; slices.Contains(keys, "host") || !slices.Contains(keys, "gpu") {
		t.Errorf("the keys are %v", keys)
	}
	for fields, want := range map[string]int64{"nodeSelector: {host: h99}": 100, "nodeSelector: {gpu: g19}": 5, "nodeSelector: {gpu: g20}": 0} {
		if got := FreeOf(report).Fit(selecting(t, fields)); got != want {
			t.Errorf("%s: %d fit, want %d", fields, got, want)
		}
	}
}

// The scheduler's own matcher is the oracle.
func TestNoBoundHidesAMatchingNode(t *testing.T) {
	keys := []string{"a", "b", "c"}
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		values := 1 + r.IntN(6)
		var nodes []*corev1.Node
		for i := range 1 + r.IntN(120) {
			n := labelled(node(fmt.Sprint(i), fmt.Sprintf("cpu=%d pods=%d", 1+r.IntN(32), min(r.IntN(5), 1))), "")
			for _, key := range keys {
				if v := r.IntN(values + 1); v > 0 {
					n.Labels[key] = fmt.Sprint(v)
				}
			}
			n.Spec.Unschedulable = r.IntN(5) == 0
			nodes = append(nodes, n)
		}
		report := reportWithKeys("a b c", nodes)
		if len(report.NodeShapes) > v1alpha1.MaxNodeShapes || len(report.NodeLabels.Sets) > v1alpha1.MaxNodeLabelSets {
			t.Fatalf("seed %d: %d shapes and %d sets", seed, len(report.NodeShapes), len(report.NodeLabels.Sets))
		}
		if slices.Reverse(nodes); !reflect.DeepEqual(report, reportWithKeys("a b c", nodes)) {
			t.Fatalf("seed %d: the report depends on the order of the nodes", seed)
		}
		for range 10 {
			p := randomSelectingPod(r, keys)
			want, room := matchByScheduler(t, p, nodes)
			got, exact := PodOf(&p.Spec).Nodes.Match(NodeLabelsOf(report)), len(report.NodeLabels.Keys) == len(standardKeys)+len(keys)
			if fit := FreeOf(report).Fit(PodOf(&p.Spec)); got < want || exact && got != want || fit < room {
				t.Fatalf("seed %d: the match is %d and %d fit, want %d and %d: %v", seed, got, fit, want, room, p.Spec.Affinity)
			}
		}
	}
}

func randomSelectingPod(r *rand.Rand, keys []string) *corev1.Pod {
	operators := []corev1.NodeSelectorOperator{"Exists", "DoesNotExist", "In", "NotIn", "Gt", "Lt"}
	required := &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1+r.IntN(2))}
	for i := range required.NodeSelectorTerms {
		for range 1 + r.IntN(3) {
			operator := r.IntN(len(operators))
			requirement := corev1.NodeSelectorRequirement{Key: keys[r.IntN(len(keys))], Operator: operators[operator]}
			if operator >= 2 {
				requirement.Values = []string{fmt.Sprint(r.IntN(7))}
			}
			required.NodeSelectorTerms[i].MatchExpressions = append(required.NodeSelectorTerms[i].MatchExpressions, requirement)
		}
	}
	p := pod("", "cpu=1")
	p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	return p
}

func matchByScheduler(t *testing.T, p *corev1.Pod, nodes []*corev1.Node) (match Match, room int64) {
	t.Helper()
	required := nodeaffinity.GetRequiredNodeAffinity(p)
	for _, n := range nodes {
		switch matches, err := required.Match(n); {
		case err != nil:
			t.Fatal(err)
		case matches && n.Spec.Unschedulable:
			match = max(match, MatchUnschedulable)
		case matches:
			match, room = MatchSchedulable, room+n.Status.Allocatable.Pods().Value()
		}
	}
	return match, room
}
