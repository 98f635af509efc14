package quota

import (
	"math"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
)

func TestCharge(t *testing.T) {
	var quotas []v1alpha1.FleetQuota
	if err := yaml.UnmarshalStrict([]byte(`
- {metadata: {name: c-typo}, spec: {hard: {pods: 1}, clusterSelector: {matchLabels: {region: "not a value"}}}}
- {metadata: {name: a-all}, spec: {hard: {requests.cpu: 1}}}
- {metadata: {name: b-eu}, spec: {hard: {requests.cpu: 1}, clusterSelector: {matchLabels: {region: eu}}}}
`), &quotas); err != nil {
		t.Fatal(err)
	}
	clusters := map[string]*v1alpha1.RemoteCluster{"eu": {ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"region": "eu"}}}, "us": {}}
	clusters["eu"].Status.Nodes = 3
	pod := func(cpu int64) capacity.Amounts { return capacity.Amounts{"pods": 1, "cpu": cpu} }
	small, large := Cost{PerReplica: pod(1)}, Cost{PerReplica: pod(100)}
	chart := Cost{PerReplica: pod(1), PerCluster: pod(10), PerNode: pod(100)}

	for name, c := range map[string]struct {
		shares []Share
		// want has the CPU everywhere, the CPU in eu, and the pods.
		want Charge
	}{
		"a selector":                      {[]Share{{"eu", 2, 0, small}, {"us", 3, 0, small}}, Charge{5, 2, 5}},
		"a chart's other pods":            {[]Share{{"eu", 2, 0, chart}}, Charge{312, 312, 6}},
		"surplus is free":                 {[]Share{{"eu", 4, 0, small}, {"us", 0, 4, small}}, Charge{4, 4, 4}},
		"until it has left the quota":     {[]Share{{"eu", 0, 4, small}, {"us", 4, 0, small}}, Charge{4, 4, 4}},
		"unless it outweighs the rest":    {[]Share{{"eu", 4, 0, small}, {"us", 0, 4, large}}, Charge{400, 4, 4}},
		"a cluster that has left is free": {[]Share{{"gone", 4, 0, large}}, Charge{0, 0, 0}},
		"a sum doesn't overflow":          {[]Share{{"us", 1 << 31, 0, Cost{PerReplica: pod(1 << 52)}}}, Charge{math.MaxInt64, 0, 1 << 31}},
	} {
		if got := LimitsOf(quotas).Charge(c.shares, clusters); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
