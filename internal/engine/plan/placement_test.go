package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// scene tells one story to a world, and fails its test on any broken promise.
type scene struct {
	*world
	t *testing.T
}

// newScene has a and c in region eu, and b and d in us. spec is YAML.
func newScene(t *testing.T, clusters int, count int32, spec string) scene {
	t.Helper()
	s := scene{newWorld(clusters, count), t}
	s.set(spec)
	return s
}

func (s scene) set(spec string) {
	s.t.Helper()
	var parsed v1alpha1.FleetSpec
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &parsed); err != nil {
		s.t.Fatal(err)
	}
	s.edit(func(spec *v1alpha1.FleetSpec) { *spec = parsed })
}

// expect lets that much time pass, and checks the orders and the Placed condition.
func (s scene) expect(after time.Duration, shares string, says ...string) {
	s.t.Helper()
	s.pass(after)
	s.compare(s.String(), shares, s.last.Reason+": "+s.last.Message, says)
}

func (s scene) compare(got, want, message string, says []string) {
	s.t.Helper()
	if s.broken != nil {
		s.t.Fatalf("breaks %q: %s", s.broken.check, s.broken.detail)
	}
	if got != want {
		s.t.Fatalf("got %q, want %q (%s)", got, want, message)
	}
	for _, part := range says {
		if !strings.Contains(message, part) {
			s.t.Fatalf("%q doesn't say %q", message, part)
		}
	}
}

func TestTargets(t *testing.T) {
	reluctant := []clusterv1.Taint{{Key: "dear", Effect: clusterv1.TaintEffectPreferNoSelect}}
	for name, tc := range map[string]struct {
		count     int32
		placement string
		prepare   func(a, b, c *spoke)
		want      string
		// why is c's reason.
		why string
	}{
		"even":                           {9, ``, nil, "a=3 b=3 c=3", "its part"},
		"Sainte-Laguë":                   {7, `preferences: [{clusterNames: [a], weight: 53}, {clusterNames: [b], weight: 24}, {weight: 23}]`, nil, "a=3 b=2 c=2", ""},
		"selector":                       {4, `clusterSelector: {matchLabels: {region: us}}`, nil, "b=4", "doesn't select"},
		"weight 0":                       {4, `preferences: [{clusterNames: [c], weight: 0}]`, nil, "a=2 b=2", "weight 0"},
		"minimum first":                  {10, `preferences: [{clusterNames: [c], minReplicas: 4}]`, nil, "a=2 b=2 c=6", ""},
		"minimums while the count lasts": {4, `preferences: [{clusterNames: [a, b], minReplicas: 5}]`, nil, "a=2 b=2", "take all"},
		"maximum":                        {9, `preferences: [{clusterNames: [c], maxReplicas: 1}]`, nil, "a=4 b=4 c=1", "maxReplicas"},
		"spread":                         {12, `spreadBy: region`, nil, "a=3 b=6 c=3", ""},
		"spread without the label":       {4, `spreadBy: region`, func(_, _, c *spoke) { c.Labels = nil }, "a=2 b=2", "lacks the label"},
		"maxClusters covers the spread": {4, `maxClusters: 2, spreadBy: region, preferences: [{clusterNames: [a], weight: 9}, {clusterNames: [c], weight: 5}]`,
			nil, "a=2 b=2", "maxClusters"},
		"used last":             {4, ``, func(_, _, c *spoke) { c.Taints = reluctant }, "a=2 b=2", "used last"},
		"used in need":          {6, `preferences: [{maxReplicas: 2}]`, func(_, _, c *spoke) { c.Taints = reluctant }, "a=2 b=2 c=2", ""},
		"cordoned":              {4, ``, func(_, _, c *spoke) { c.Taints = cordon }, "a=2 b=2", "cordoned"},
		"tolerated":             {3, `tolerations: [{key: flotilla.dev/drain, operator: Exists}]`, func(_, _, c *spoke) { c.Taints = drain }, "a=1 b=1 c=1", ""},
		"other value":           {4, `tolerations: [{key: flotilla.dev/drain, value: x}]`, func(_, _, c *spoke) { c.Taints = drain }, "a=2 b=2", "drained"},
		"barred":                {4, ``, func(_, _, c *spoke) { c.Barred = "it isn't open to team" }, "a=2 b=2", "isn't open to team"},
		"never joined":          {4, ``, func(_, _, c *spoke) { c.Joined, c.Live = false, false }, "a=2 b=2", "never joined"},
		"by capacity":           {8, `strategy: Capacity`, func(a, b, c *spoke) { a.slots, b.slots, c.slots = 30, 10, 0 }, "a=6 b=2", "no node has room"},
		"autoscaled":            {8, `strategy: Capacity`, func(a, b, c *spoke) { a.slots, b.slots, c.slots, c.Autoscaled = 2, 0, 0, true }, "a=2 c=6", ""},
		"packed":                {8, `strategy: Packed, preferences: [{clusterNames: [b]}, {clusterNames: [a]}]`, func(_, b, _ *spoke) { b.slots = 5 }, "a=3 b=5", "take all"},
		"duplicated":            {4, `strategy: Duplicated, preferences: [{clusterNames: [c], maxReplicas: 1}]`, nil, "a=4 b=4 c=1", ""},
		"weighted ignores room": {6, ``, func(_, _, c *spoke) { c.slots = 0 }, "a=2 b=2 c=2", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 3, tc.count, "placement: {"+tc.placement+"}")
			if tc.prepare != nil {
				tc.prepare(s.spokes[0], s.spokes[1], s.spokes[2])
			}
			in := s.input()
			in.Explain = true
			reasons := mustPlan(in).Reasons
			s.reconcile(noCrash)
			s.compare(s.String(), tc.want, reasons["c"], []string{tc.why})
		})
	}
}

func TestAdmits(t *testing.T) {
	s := newScene(t, 4, 1, `placement: {preferences: [{clusterNames: [b], weight: 0}]}`)
	s.spoke("c").Taints, s.spoke("d").Barred = cordon, "it is barred"
	in := s.input()
	for _, c := range in.Clusters {
		if got := in.Admits(c); got != (c.Name == "a") {
			t.Errorf("%s: got %t", c.Name, got)
		}
	}
}

func TestEqualWorkloadsSpreadOverEqualClusters(t *testing.T) {
	chosen := map[string]int{}
	for i := range 1000 {
		w := newWorld(4, 1)
		w.name = fmt.Sprint("web-", i)
		w.reconcile(noCrash)
		chosen[w.String()]++
	}
	for shares, n := range chosen {
		if n < 200 || n > 300 {
			t.Errorf("%d of 1000 workloads get %s", n, shares)
		}
	}
}

func TestMoveMakesBeforeItBreaks(t *testing.T) {
	s := newScene(t, 2, 10, `placement: {clusterNames: [a]}`)
	s.expect(0, "a=10")
	s.spoke("b").slow = true
	s.set(``)
	s.expect(time.Hour, "a=10 b=5", "Moving", "Keeping 5 replicas on a until the replicas on b are ready")
	s.spoke("b").pods[0].ready = true
	s.expect(0, "a=9 b=5")
	s.set(`placement: {maxUnavailable: 20%}`)
	s.expect(0, "a=7 b=5")
	s.spoke("b").slow = false
	s.expect(0, "a=5 b=5", "Placed")
}

func TestLostMemoryTurnsNoMoveIntoAScaleDown(t *testing.T) {
	s := newScene(t, 2, 10, `placement: {clusterNames: [a]}`)
	s.expect(0, "a=10")
	s.spoke("b").slow = true
	s.set(``)
	s.expect(0, "a=10 b=5")
	s.memory = State{}
	s.expect(0, "a=10 b=5")
}

func TestScaleDownDoesNotWaitForUnreadyPods(t *testing.T) {
	s := newScene(t, 2, 10, ``)
	s.spoke("b").slow = true
	s.expect(0, "a=5 b=5")
	s.count = 6
	s.expect(0, "a=3 b=3")
}

func TestStatefulSetDropsItsHighestOrdinals(t *testing.T) {
	for ordered, want := range map[bool]string{false: "a=3 b=4", true: "a=4 b=4"} {
		s := newScene(t, 2, 4, `placement: {clusterNames: [a]}`)
		s.ordered = ordered
		s.expect(0, "a=4")
		s.spoke("a").slow, s.spoke("b").slow = true, true
		s.spoke("a").kill(1)
		s.settle()
		s.set(`placement: {clusterNames: [b]}`)
		s.expect(0, want)
	}
}

func TestDrainWithNowhereToGoWaits(t *testing.T) {
	s := newScene(t, 2, 4, `placement: {clusterSelector: {matchLabels: {region: eu}}, maxUnavailable: 100%}`)
	s.expect(0, "a=4")
	s.spoke("a").Taints = drain
	s.expect(24*time.Hour, "a=4", "Unplaced", "a: it is drained", "Those on a stay")
	s.spoke("b").Labels["region"] = "eu"
	s.expect(0, "b=4")
}

func TestTolerationRunsOut(t *testing.T) {
	s := newScene(t, 2, 4, `placement: {tolerations: [{key: k, operator: Exists, tolerationSeconds: 60}]}`)
	s.spoke("a").Taints = []clusterv1.Taint{{Key: "k", Effect: clusterv1.TaintEffectNoSelect, TimeAdded: metav1.NewTime(s.now)}}
	s.expect(59*time.Second, "a=2 b=2")
	s.expect(time.Second, "b=4")
}

func TestManualWaitsForARebalance(t *testing.T) {
	for strategy, want := range map[string]string{"Weighted, rebalance: Manual": "a=2 b=2", "Capacity": "a=2 b=2", "Duplicated, rebalance: Manual": "a=4 b=4"} {
		s := newScene(t, 2, 4, `placement: {strategy: `+strategy+`}`)
		s.spoke("b").Taints = cordon
		s.expect(0, "a=4")
		s.spoke("b").Taints = nil
		s.expect(time.Hour, "a=4")
		s.rebalance = "now"
		s.expect(0, want)
	}
}

func TestPackedGivesUpTheLastFirst(t *testing.T) {
	s := newScene(t, 2, 3, `placement: {strategy: Packed, preferences: [{clusterNames: [b]}]}`)
	s.spoke("a").slots, s.spoke("b").slots = 3, 4
	s.expect(0, "b=3")
	s.count = 9
	s.expect(0, "a=3 b=4", "No cluster for 2 replicas", "a, b: no node has room")
	if !s.last.WantsCapacity {
		t.Error("it doesn't ask to be woken for room")
	}
	s.count = 5
	s.expect(0, "a=1 b=4")
}

func TestFailoverAndReturn(t *testing.T) {
	s := newScene(t, 3, 6, ``)
	a := s.spoke("a")
	s.expect(0, "a=2 b=2 c=2")
	for range 5 {
		s.cut(a)
		s.expect(silentAfter+119*time.Second, "a=2 b=2 c=2", "replaced after 2m0s")
		s.heal(a)
	}
	s.cut(a)
	s.expect(silentAfter+100*time.Second, "a=2 b=2 c=2")
	s.restart()
	s.expect(119*time.Second, "a=2 b=2 c=2")
	s.expect(time.Second, "a=2 b=3 c=3", "FailedOver")
	s.restart()
	s.expect(0, "a=2 b=3 c=3")

	// A moment's contact is no return.
	s.heal(a)
	s.expect(time.Second, "a=2 b=3 c=3")
	s.cut(a)
	s.expect(time.Hour, "a=2 b=3 c=3")
	s.heal(a)
	s.expect(maxSettling, "a=2 b=2 c=2", "Placed")
}

func TestScaleDownTakesFromSilentSharesFirst(t *testing.T) {
	s := newScene(t, 3, 9, `placement: {spreadBy: zone, failover: {enabled: false}}`)
	s.expect(0, "a=3 b=3 c=3")
	s.cut(s.spoke("a"))
	s.expect(time.Hour, "a=3 b=3 c=3", "no failover")
	s.count = 7
	s.expect(0, "a=1 b=3 c=3")
	s.count = 9
	s.expect(0, "a=1 b=4 c=4")
}

func TestBrake(t *testing.T) {
	s := newScene(t, 3, 6, ``)
	s.expect(0, "a=2 b=2 c=2")
	s.cut(s.spoke("a"))
	s.cut(s.spoke("b"))
	s.expect(time.Hour, "a=2 b=2 c=2", "FailoverHeld", "a, b")
	s.heal(s.spoke("a"))
	s.expect(119*time.Second, "a=2 b=2 c=2")
	s.expect(time.Second, "a=3 b=2 c=3")
}

func TestDrainOverridesTheBrake(t *testing.T) {
	s := newScene(t, 4, 4, ``)
	s.expect(0, "a=1 b=1 c=1 d=1")
	for _, silent := range s.spokes[:3] {
		s.cut(silent)
	}
	s.expect(time.Hour, "a=1 b=1 c=1 d=1", "FailoverHeld")
	s.spoke("a").Taints = drain
	s.expect(time.Hour, "a=1 b=1 c=1 d=2", "FailoverHeld")
}

func TestWhoCountsForTheBrake(t *testing.T) {
	live := Cluster{Joined: true, Live: true}
	silent := Cluster{Joined: true, Since: epoch}
	old := Cluster{Joined: true, Since: epoch.Add(-sameOutage - time.Second)}
	drained := Cluster{Joined: true, Since: epoch, Taints: drain}
	for name, tc := range map[string]struct {
		fleet []Cluster
		want  bool
	}{
		"the only cluster": {[]Cluster{silent}, false},
		"half":             {[]Cluster{silent, silent, live, live}, false},
		"more than half":   {[]Cluster{silent, silent, live}, true},
		"long dead":        {[]Cluster{old, old, silent, live}, false},
		"long dead alone":  {[]Cluster{old, old, live}, true},
		"drained":          {[]Cluster{drained, silent, live}, false},
		"never joined":     {[]Cluster{{}, {}, silent, live}, false},
	} {
		if got := Braked(tc.fleet); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestSpillAndRetry(t *testing.T) {
	s := newScene(t, 2, 8, ``)
	s.spoke("a").slots = 1
	s.expect(179*time.Second, "a=4 b=4")
	s.expect(time.Second, "a=1 b=7", "Spilled")
	s.expect(180*time.Second, "a=2 b=7")
	s.expect(180*time.Second, "a=1 b=7")
	s.spoke("a").slots = 4
	s.expect(359*time.Second, "a=1 b=7")
	s.expect(time.Second, "a=4 b=4")
	if len(s.memory.Clusters) > 0 {
		t.Errorf("it remembers %v at rest", s.memory.Clusters)
	}
}

func TestWhatFitsNowhereStaysPending(t *testing.T) {
	s := newScene(t, 2, 8, ``)
	s.spoke("a").slots, s.spoke("b").slots = 1, 1
	s.expect(time.Hour, "a=4 b=4", "No cluster for 6 replicas", "couldn't schedule")
	if !s.last.RequeueAt.IsZero() || s.spoke("a").generation > 1 {
		t.Errorf("it wakes at %s, after %d orders", s.last.RequeueAt, s.spoke("a").generation)
	}
	s.spoke("a").slots = 9
	s.expect(180*time.Second, "a=7 b=1")
}

func TestCrashingPodsDoNotSpill(t *testing.T) {
	s := newScene(t, 2, 4, ``)
	s.revision = "crashing"
	s.expect(time.Hour, "a=2 b=2")
}

func TestAMoveNamesTheSilentClusterThatItWaitsFor(t *testing.T) {
	s := newScene(t, 3, 6, ``)
	s.expect(0, "a=2 b=2 c=2")
	s.cut(s.spoke("a"))
	s.expect(silentAfter, "a=2 b=2 c=2")
	s.set(`placement: {clusterNames: [a, b]}`)
	s.expect(0, "a=2 b=4 c=2", "Moving", "on c until the replicas on silent a are ready or replaced")
}
