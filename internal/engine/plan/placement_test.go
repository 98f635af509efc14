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

// testEnv drives a simulation step by step, and fails the test on any broken promise.
type testEnv struct {
	*simulation
	t *testing.T
}

// newTestEnv has a and c in region eu, and b and d in us. spec is YAML.
func newTestEnv(t *testing.T, clusters int, count int32, spec string) testEnv {
	t.Helper()
	env := testEnv{newSimulation(clusters, count), t}
	env.setSpec(spec)
	return env
}

func (env testEnv) setSpec(spec string) {
	env.t.Helper()
	var parsed v1alpha1.FleetSpec
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &parsed); err != nil {
		env.t.Fatal(err)
	}
	env.edit(func(spec *v1alpha1.FleetSpec) { *spec = parsed })
}

// expect advances the time, and checks the assignments and the Placed condition.
func (env testEnv) expect(after time.Duration, shares string, says ...string) {
	env.t.Helper()
	env.pass(after)
	env.compare(env.String(), shares, env.last.Reason+": "+env.last.Message, says)
}

func (env testEnv) compare(got, want, message string, says []string) {
	env.t.Helper()
	if env.violated != nil {
		env.t.Fatalf("breaks %q: %s", env.violated.check, env.violated.detail)
	}
	if got != want {
		env.t.Fatalf("got %q, want %q (%s)", got, want, message)
	}
	for _, part := range says {
		if !strings.Contains(message, part) {
			env.t.Fatalf("%q doesn't say %q", message, part)
		}
	}
}

func TestTargets(t *testing.T) {
	preferNoSelect := []clusterv1.Taint{{Key: "expensive", Effect: clusterv1.TaintEffectPreferNoSelect}}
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
		"used last":                 {4, ``, func(_, _, c *spoke) { c.Taints = preferNoSelect }, "a=2 b=2", "used last"},
		"used when needed":          {6, `preferences: [{maxReplicas: 2}]`, func(_, _, c *spoke) { c.Taints = preferNoSelect }, "a=2 b=2 c=2", ""},
		"cordoned":                  {4, ``, func(_, _, c *spoke) { c.Taints = cordon }, "a=2 b=2", "cordoned"},
		"tolerated":                 {3, `tolerations: [{key: flotilla.dev/drain, operator: Exists}]`, func(_, _, c *spoke) { c.Taints = drain }, "a=1 b=1 c=1", ""},
		"other value":               {4, `tolerations: [{key: flotilla.dev/drain, value: x}]`, func(_, _, c *spoke) { c.Taints = drain }, "a=2 b=2", "drained"},
		"disallowed":                {4, ``, func(_, _, c *spoke) { c.Disallowed = "it isn't open to team" }, "a=2 b=2", "isn't open to team"},
		"never joined":              {4, ``, func(_, _, c *spoke) { c.Joined, c.Live = false, false }, "a=2 b=2", "never joined"},
		"by capacity":               {8, `strategy: Capacity`, func(a, b, c *spoke) { a.podCapacity, b.podCapacity, c.podCapacity = 30, 10, 0 }, "a=6 b=2", "no node has capacity"},
		"autoscaled":                {8, `strategy: Capacity`, func(a, b, c *spoke) { a.podCapacity, b.podCapacity, c.podCapacity, c.Autoscaled = 2, 0, 0, true }, "a=2 c=6", ""},
		"packed":                    {8, `strategy: Packed, preferences: [{clusterNames: [b]}, {clusterNames: [a]}]`, func(_, b, _ *spoke) { b.podCapacity = 5 }, "a=3 b=5", "take all"},
		"duplicated":                {4, `strategy: Duplicated, preferences: [{clusterNames: [c], maxReplicas: 1}]`, nil, "a=4 b=4 c=1", ""},
		"weighted ignores capacity": {6, ``, func(_, _, c *spoke) { c.podCapacity = 0 }, "a=2 b=2 c=2", ""},
	} {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t, 3, tc.count, "placement: {"+tc.placement+"}")
			if tc.prepare != nil {
				tc.prepare(env.spokes[0], env.spokes[1], env.spokes[2])
			}
			in := env.input()
			in.Explain = true
			reasons := mustPlan(in).Reasons
			env.reconcile(noCrash)
			env.compare(env.String(), tc.want, reasons["c"], []string{tc.why})
		})
	}
}

func TestAdmits(t *testing.T) {
	env := newTestEnv(t, 4, 1, `placement: {preferences: [{clusterNames: [b], weight: 0}]}`)
	env.spoke("c").Taints, env.spoke("d").Disallowed = cordon, "it is disallowed"
	in := env.input()
	for _, c := range in.Clusters {
		if got := in.Admits(c); got != (c.Name == "a") {
			t.Errorf("%s: got %t", c.Name, got)
		}
	}
}

func TestEqualWorkloadsSpreadOverEqualClusters(t *testing.T) {
	chosen := map[string]int{}
	for i := range 1000 {
		sim := newSimulation(4, 1)
		sim.name = fmt.Sprint("web-", i)
		sim.reconcile(noCrash)
		chosen[sim.String()]++
	}
	for shares, n := range chosen {
		if n < 200 || n > 300 {
			t.Errorf("%d of 1000 workloads get %s", n, shares)
		}
	}
}

func TestMoveMakesBeforeItBreaks(t *testing.T) {
	env := newTestEnv(t, 2, 10, `placement: {clusterNames: [a]}`)
	env.expect(0, "a=10")
	env.spoke("b").slow = true
	env.setSpec(``)
	env.expect(time.Hour, "a=10 b=5", "Moving", "Keeping 5 replicas on a until the replicas on b are ready")
	env.spoke("b").pods[0].ready = true
	env.expect(0, "a=9 b=5")
	env.setSpec(`placement: {maxUnavailable: 20%}`)
	env.expect(0, "a=7 b=5")
	env.spoke("b").slow = false
	env.expect(0, "a=5 b=5", "Placed")
}

func TestLostStateTurnsNoMoveIntoAScaleDown(t *testing.T) {
	env := newTestEnv(t, 2, 10, `placement: {clusterNames: [a]}`)
	env.expect(0, "a=10")
	env.spoke("b").slow = true
	env.setSpec(``)
	env.expect(0, "a=10 b=5")
	env.state = State{}
	env.expect(0, "a=10 b=5")
}

func TestScaleDownKeepsReadyPodsUntilStartingOnesEvenOutTheShares(t *testing.T) {
	env := newTestEnv(t, 2, 10, ``)
	env.spoke("b").slow = true
	env.expect(0, "a=5 b=5")
	env.count = 6
	env.expect(0, "a=5 b=3", "Moving")
	env.spoke("b").slow = false
	env.expect(0, "a=3 b=3")
}

func TestStatefulSetDropsItsHighestOrdinals(t *testing.T) {
	for statefulSet, want := range map[bool]string{false: "a=3 b=4", true: "a=4 b=4"} {
		env := newTestEnv(t, 2, 4, `placement: {clusterNames: [a]}`)
		env.statefulSet = statefulSet
		env.expect(0, "a=4")
		env.spoke("a").slow, env.spoke("b").slow = true, true
		env.spoke("a").kill(1)
		env.settle()
		env.setSpec(`placement: {clusterNames: [b]}`)
		env.expect(0, want)
	}
}

func TestDrainWithNowhereToGoWaits(t *testing.T) {
	env := newTestEnv(t, 2, 4, `placement: {clusterSelector: {matchLabels: {region: eu}}, maxUnavailable: 100%}`)
	env.expect(0, "a=4")
	env.spoke("a").Taints = drain
	env.expect(24*time.Hour, "a=4", "Unplaced", "a: it is drained", "Those on a stay")
	env.spoke("b").Labels["region"] = "eu"
	env.expect(0, "b=4")
}

func TestTolerationRunsOut(t *testing.T) {
	env := newTestEnv(t, 2, 4, `placement: {tolerations: [{key: k, operator: Exists, tolerationSeconds: 60}]}`)
	env.spoke("a").Taints = []clusterv1.Taint{{Key: "k", Effect: clusterv1.TaintEffectNoSelect, TimeAdded: metav1.NewTime(env.now)}}
	env.expect(59*time.Second, "a=2 b=2")
	env.expect(time.Second, "b=4")
}

func TestManualWaitsForARebalance(t *testing.T) {
	for strategy, want := range map[string]string{"Weighted, rebalance: Manual": "a=2 b=2", "Capacity": "a=2 b=2", "Duplicated, rebalance: Manual": "a=4 b=4"} {
		env := newTestEnv(t, 2, 4, `placement: {strategy: `+strategy+`}`)
		env.spoke("b").Taints = cordon
		env.expect(0, "a=4")
		env.spoke("b").Taints = nil
		env.expect(time.Hour, "a=4")
		env.rebalance = "now"
		env.expect(0, want)
	}
}

func TestACrashBetweenTwoCopiesLosesNone(t *testing.T) {
	for writes := range 4 {
		env := newTestEnv(t, 3, 2, `placement: {strategy: Duplicated, rebalance: Manual}`)
		env.reconcile(writes)
		env.expect(time.Hour, "a=2 b=2 c=2")
	}
}

func TestPackedGivesUpTheLastFirst(t *testing.T) {
	env := newTestEnv(t, 2, 3, `placement: {strategy: Packed, preferences: [{clusterNames: [b]}]}`)
	env.spoke("a").podCapacity, env.spoke("b").podCapacity = 3, 4
	env.expect(0, "b=3")
	env.count = 9
	env.expect(0, "a=3 b=4", "No cluster for 2 replicas", "a, b: no node has capacity")
	if !env.last.WantsCapacity {
		t.Error("it doesn't ask to be requeued for capacity")
	}
	env.count = 5
	env.expect(0, "a=1 b=4")
}

func TestFailoverAndReturn(t *testing.T) {
	env := newTestEnv(t, 3, 6, ``)
	a := env.spoke("a")
	env.expect(0, "a=2 b=2 c=2")
	for range 5 {
		env.cut(a)
		env.expect(silentAfter+119*time.Second, "a=2 b=2 c=2", "replaced after 2m0s")
		env.heal(a)
	}
	env.cut(a)
	env.expect(silentAfter+100*time.Second, "a=2 b=2 c=2")
	env.restart()
	env.expect(119*time.Second, "a=2 b=2 c=2")
	env.expect(time.Second, "a=2 b=3 c=3", "FailedOver")
	env.restart()
	env.expect(0, "a=2 b=3 c=3")

	// A brief reconnection doesn't bring the replicas back.
	env.heal(a)
	env.expect(time.Second, "a=2 b=3 c=3")
	env.cut(a)
	env.expect(time.Hour, "a=2 b=3 c=3")
	env.heal(a)
	env.expect(maxSettling, "a=2 b=2 c=2", "Placed")
}

func TestScaleDownTakesFromSilentSharesFirst(t *testing.T) {
	env := newTestEnv(t, 3, 9, `placement: {spreadBy: zone, failover: {enabled: false}}`)
	env.expect(0, "a=3 b=3 c=3")
	env.cut(env.spoke("a"))
	env.expect(time.Hour, "a=3 b=3 c=3", "no failover")
	env.count = 7
	env.expect(0, "a=1 b=3 c=3")
	env.count = 9
	env.expect(0, "a=1 b=4 c=4")
}

func TestBrake(t *testing.T) {
	env := newTestEnv(t, 3, 6, ``)
	env.expect(0, "a=2 b=2 c=2")
	env.cut(env.spoke("a"))
	env.cut(env.spoke("b"))
	env.expect(time.Hour, "a=2 b=2 c=2", "FailoverHeld", "a, b")
	env.heal(env.spoke("a"))
	env.expect(119*time.Second, "a=2 b=2 c=2")
	env.expect(time.Second, "a=3 b=2 c=3")
}

func TestDrainOverridesTheBrake(t *testing.T) {
	env := newTestEnv(t, 4, 4, ``)
	env.expect(0, "a=1 b=1 c=1 d=1")
	for _, silent := range env.spokes[:3] {
		env.cut(silent)
	}
	env.expect(time.Hour, "a=1 b=1 c=1 d=1", "FailoverHeld")
	env.spoke("a").Taints = drain
	env.expect(time.Hour, "a=1 b=1 c=1 d=2", "FailoverHeld")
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
	env := newTestEnv(t, 2, 8, ``)
	env.spoke("a").podCapacity = 1
	env.expect(179*time.Second, "a=4 b=4")
	env.expect(time.Second, "a=1 b=7", "Spilled")
	env.expect(180*time.Second, "a=2 b=7")
	env.expect(180*time.Second, "a=1 b=7")
	env.spoke("a").podCapacity = 4
	env.expect(359*time.Second, "a=1 b=7")
	env.expect(time.Second, "a=4 b=4")
	if len(env.state.Clusters) > 0 {
		t.Errorf("the settled state still has %v", env.state.Clusters)
	}
}

func TestWhatFitsNowhereStaysPending(t *testing.T) {
	env := newTestEnv(t, 2, 8, ``)
	env.spoke("a").podCapacity, env.spoke("b").podCapacity = 1, 1
	env.expect(time.Hour, "a=4 b=4", "No cluster for 6 replicas", "couldn't schedule")
	if !env.last.RequeueAt.IsZero() || env.spoke("a").generation > 1 {
		t.Errorf("it requeues at %s, after %d generations", env.last.RequeueAt, env.spoke("a").generation)
	}
	env.spoke("a").podCapacity = 9
	env.expect(180*time.Second, "a=7 b=1")
}

func TestCrashingPodsDoNotSpill(t *testing.T) {
	env := newTestEnv(t, 2, 4, ``)
	env.revision = "crashing"
	env.expect(time.Hour, "a=2 b=2")
}

func TestAMoveNamesTheSilentClusterThatItWaitsFor(t *testing.T) {
	env := newTestEnv(t, 3, 6, ``)
	env.expect(0, "a=2 b=2 c=2")
	env.cut(env.spoke("a"))
	env.expect(silentAfter, "a=2 b=2 c=2")
	env.setSpec(`placement: {clusterNames: [a, b]}`)
	env.expect(0, "a=2 b=4 c=2", "Moving", "on c until the replicas on silent a are ready or replaced")
}
