package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// oneByOne is the Sainte-Laguë method by its definition, one seat at a time.
func oneByOne(parts []part, extra int64) int64 {
	for ; extra > 0; extra-- {
		var best *part
		for i := range parts {
			if p := &parts[i]; p.seats < p.maxSeats && (best == nil || p.weight*(2*best.seats+1) > best.weight*(2*p.seats+1)) {
				best = p
			}
		}
		if best == nil {
			break
		}
		best.seats++
	}
	return extra
}

func TestApportionAgreesWithTheDefinition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		parts := make([]part, random.IntN(8))
		for i := range parts {
			seats := random.Int64N(3) * random.Int64N(10)
			parts[i] = part{seats, seats + random.Int64N(80), 1 + random.Int64N(1+random.Int64N(2)*2000+random.Int64N(4))}
		}
		extra, got, want := random.Int64N(200), slices.Clone(parts), slices.Clone(parts)
		if apportion(got, extra) != oneByOne(want, extra) || !slices.EqualFunc(got, want, func(a, b part) bool { return a.seats == b.seats }) {
			t.Fatalf("%d more for %v gives %v, want %v", extra, parts, got, want)
		}
	}
}

func TestApportionAtTheLimits(t *testing.T) {
	parts := []part{{maxSeats: unlimited, weight: 1}, {maxSeats: unlimited, weight: 1 << 40}}
	if left := apportion(parts, 100_000); left != 0 || parts[1].seats != 100_000 {
		t.Errorf("got %v and %d left", parts, left)
	}
}

// bigFleet is mid-way through a rollout, and has just had a tenth of its clusters drained.
func bigFleet(b *testing.B, clusters int, placement v1alpha1.Placement) Input {
	placement.Preferences = []v1alpha1.Preference{{ClusterMatch: v1alpha1.ClusterMatch{ClusterNames: []string{"cluster-1"}}, Weight: new(int32(3))}}
	policy, err := Compile(&v1alpha1.FleetSpec{Placement: &placement, Rollout: &v1alpha1.Rollout{MaxConcurrent: new(intstr.FromString("25%"))}})
	if err != nil {
		b.Fatal(err)
	}
	in := Input{
		Namespace: "team", Name: "web", Count: 10_000, Policy: policy, Revision: "new", History: []string{"old"}, Now: time.Now(),
		Admission: admitAll{}, Capacity: fitFunc(func(string, string) int64 { return 100 }), Observed: map[string]ObservedShare{}, State: State{LastGoodRevision: "old", Count: 10_000},
	}
	share := in.Count / int32(clusters)
	for i := range clusters {
		c := Cluster{Name: fmt.Sprint("cluster-", i), Labels: map[string]string{"region": fmt.Sprint(i % 12)}, Joined: true, Live: true}
		if i%10 == 0 {
			c.Taints = drain
		}
		in.Clusters = append(in.Clusters, c)
		in.Observed[c.Name] = ObservedShare{Assignment: Assignment{Replicas: share, Revision: "old"}, ProvenRevision: "old", Acknowledged: true, Done: true, Ready: share, Scheduled: share}
	}
	return in
}

func BenchmarkPlan(b *testing.B) {
	for _, tc := range []struct {
		name      string
		placement v1alpha1.Placement
	}{
		{"Weighted", v1alpha1.Placement{}},
		{"Spread", v1alpha1.Placement{SpreadBy: "region", MaxClusters: new(int32(500))}},
		{"Capacity", v1alpha1.Placement{Strategy: v1alpha1.StrategyCapacity}},
		{"Packed", v1alpha1.Placement{Strategy: v1alpha1.StrategyPacked}},
	} {
		for _, clusters := range []int{100, 1000, 10_000} {
			b.Run(fmt.Sprintf("%s/%d", tc.name, clusters), func(b *testing.B) {
				in := bigFleet(b, clusters, tc.placement)
				b.ReportAllocs()
				for b.Loop() {
					mustPlan(in)
				}
			})
		}
	}
}
