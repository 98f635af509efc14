package engine

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
)

// Clusters that are alike share one eligibility, so a cluster that differs must get its own.
func TestEachClusterIsCheckedByItsOwnSelectorsAndOverrides(t *testing.T) {
	var workload v1alpha1.PodSpecWorkload
	err := yaml.UnmarshalStrict([]byte(`
metadata: {namespace: team, name: web}
spec:
  podSpec: {containers: [{name: main, image: example.com/web}]}
  overrides: [{clusterSelector: {matchLabels: {gpu: "true"}}, patch: {podSpec: {hostNetwork: true}}}]
`), &workload)
	if err != nil {
		t.Fatal(err)
	}
	gpu, others := map[string]string{"gpu": "true"}, &metav1.LabelSelector{MatchLabels: map[string]string{"team": "other"}}
	tiers := func(values ...string) v1alpha1.RemoteClusterSpec {
		return v1alpha1.RemoteClusterSpec{PrivilegedNamespaces: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: "tier", Operator: metav1.LabelSelectorOpIn, Values: values},
		}}}
	}
	cases := map[string]struct {
		labels map[string]string
		spec   v1alpha1.RemoteClusterSpec
		want   string
	}{
		"a": {},
		"b": {labels: gpu, spec: v1alpha1.RemoteClusterSpec{PrivilegedNamespaces: &metav1.LabelSelector{}}},
		"c": {labels: gpu, want: "beyond Pod Security baseline"},
		"d": {labels: gpu, spec: v1alpha1.RemoteClusterSpec{PrivilegedNamespaces: others}, want: "beyond Pod Security baseline"},
		"e": {spec: v1alpha1.RemoteClusterSpec{NamespaceSelector: others}, want: "isn't open to namespace team"},
		"f": {},
		"g": {labels: gpu, spec: tiers("ci", "ml")},
		"h": {labels: gpu, spec: tiers("ci ml"), want: "beyond Pod Security baseline"},
	}
	remoteClusters := map[string]*v1alpha1.RemoteCluster{}
	for name, tc := range cases {
		remoteClusters[name] = &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: tc.labels}, Spec: tc.spec}
	}
	kind, _ := kinds.Named("PodSpecWorkload")
	fleet := NewFleet(remoteClusters)
	snapshot, err := New().Gather(t.Context(), &memoryReader{namespaceLabels: map[string]string{"tier": "ci"}}, Request{Kind: kind, Workload: &workload, Fleet: fleet})
	if err != nil {
		t.Fatal(err)
	}
	refusals := newAdmission(snapshot, &plan.Policy{}).Refusals(snapshot.Current.ID)
	for i, c := range snapshot.clusters() {
		if got, want := c.Disallowed+refusals[c.Name].Why, cases[c.Name].want; !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s is refused for %q, want %q", c.Name, got, want)
		}
		if fleet.clusters[i].Disallowed != "" {
			t.Errorf("%s is now disallowed for every workload", c.Name)
		}
	}
}
