package plan

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// event is one step of a scenario. It is valid in any state, so a scenario can be shrunk by dropping events.
type event struct {
	format string
	args   []any
	do     func(*simulation)
}

func (e event) String() string {
	args := make([]any, len(e.args))
	for i, arg := range e.args {
		switch args[i] = arg; arg.(type) {
		case *v1alpha1.Placement, *v1alpha1.Rollout:
			data, _ := json.Marshal(arg)
			args[i] = string(data)
		}
	}
	return fmt.Sprintf(e.format, args...)
}

func newEvent(do func(*simulation), format string, args ...any) event { return event{format, args, do} }

// scenario is a starting fleet and a sequence of events.
type scenario struct {
	seed        uint64
	clusters    int
	count       int32
	statefulSet bool
	events      []event
}

// generator draws random scenarios.
type generator struct {
	*rand.Rand
	clusters int
}

func newScenario(seed uint64) scenario {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	g.clusters = 2 + g.IntN(4)
	s := scenario{seed: seed, clusters: g.clusters, count: g.Int32N(16), statefulSet: g.IntN(4) == 0}
	s.events = []event{g.placement(), g.rollout(), newEvent((*simulation).settle, "everything settles")}
	for range 4 + g.IntN(10) {
		s.events = append(s.events, g.cause())
		for range g.IntN(4) {
			s.events = append(s.events, g.progress())
		}
	}
	return s
}

func pick[T any](g generator, from ...T) T { return from[g.IntN(len(from))] }

func (g generator) cluster() string { return string(rune('a' + g.IntN(g.clusters))) }

// cause returns a change by a user, or a fault.
func (g generator) cause() event {
	name := g.cluster()
	switch g.IntN(22) {
	case 0, 1:
		n := g.Int32N(16)
		return newEvent(func(sim *simulation) { sim.count = n }, "the count becomes %d", n)
	case 2, 3:
		return g.placement()
	case 4:
		return g.rollout()
	case 5, 6, 7:
		revision := fmt.Sprintf("%s-%d", pick(g, "good", "good", "crashing", "huge"), g.IntN(3))
		return newEvent(func(sim *simulation) { sim.revision = revision }, "the revision becomes %s", revision)
	case 8:
		stage := pick(g, "first", "second", v1alpha1.LastStage)
		return newEvent(func(sim *simulation) { sim.approve = sim.revision + "/" + stage }, "stage %s is approved", stage)
	case 9:
		return newEvent(func(sim *simulation) { sim.rebalance += "+" }, "a rebalance is asked for")
	case 10, 11:
		taints := pick(g, nil, drain, drain, cordon, []clusterv1.Taint{{Key: "expensive", Effect: clusterv1.TaintEffectPreferNoSelect}})
		return newEvent(func(sim *simulation) { sim.spoke(name).Taints = taints }, "%s gets the taints %v", name, taints)
	case 12, 13:
		return newEvent(func(sim *simulation) { sim.cut(sim.spoke(name)) }, "%s is cut off", name)
	case 14:
		return newEvent(func(sim *simulation) {
			for _, s := range sim.spokes {
				sim.heal(s)
			}
		}, "every connection is restored")
	case 15:
		return newEvent(func(sim *simulation) { sim.heal(sim.spoke(name)) }, "the connection to %s is restored", name)
	case 16:
		return newEvent(func(sim *simulation) { sim.spoke(name).slow = !sim.spoke(name).slow }, "pods on %s stop, or resume, turning ready", name)
	case 17:
		n := 1 + g.IntN(5)
		return newEvent(func(sim *simulation) { sim.spoke(name).kill(n) }, "%d pods on %s turn unready", n, name)
	case 18:
		n := g.IntN(6)
		return newEvent(func(sim *simulation) { sim.spoke(name).podCapacity = n }, "%s has capacity for %d pods", name, n)
	case 19:
		return newEvent(func(sim *simulation) {
			s := sim.spoke(name)
			sim.cut(s)
			sim.pass(4 * time.Minute)
			if s.kill(2); sim.last.Shares[name].Target < s.assigned.Replicas {
				s.forgetDeadPods()
			}
			sim.heal(s)
			sim.wait(maxSettling)
			sim.reconcile(noCrash)
		}, "%s loses pods during a long cut, and is slow to report on its return", name)
	case 20:
		return newEvent(func(sim *simulation) {
			s := sim.spoke(name)
			s.Taints = drain
			sim.round()
			sim.reconcile(noCrash)
			s.apply(sim.statefulSet)
			s.Taints = nil
			sim.reconcile(noCrash)
			sim.reconcile(noCrash)
		}, "a drain of %s is called off before it has reported its pods gone", name)
	default:
		disallowed := pick(g, "", "it is disallowed")
		return newEvent(func(sim *simulation) { sim.spoke(name).Disallowed = disallowed }, "%s: %q", name, disallowed)
	}
}

// progress returns a step by the hub, an agent or the clock.
func (g generator) progress() event {
	name := g.cluster()
	switch g.IntN(12) {
	case 0, 1:
		n := g.IntN(3)
		return newEvent(func(sim *simulation) { sim.reconcile(n) }, "the hub plans, and crashes after %d writes", n)
	case 2, 3:
		return newEvent(func(sim *simulation) { sim.reconcile(noCrash) }, "the hub plans")
	case 4:
		return newEvent(func(sim *simulation) { sim.spoke(name).apply(sim.statefulSet) }, "%s applies its Bundle, and doesn't report yet", name)
	case 5:
		return newEvent(func(sim *simulation) { sim.spoke(name).sendReport() }, "%s reports", name)
	case 6, 7:
		return newEvent(func(sim *simulation) { sim.round() }, "everyone takes a step")
	case 8:
		return newEvent((*simulation).settle, "everything settles")
	case 9:
		d := pick(g, silentAfter, 3*time.Minute)
		return newEvent(func(sim *simulation) { sim.wait(d) }, "%s pass with nobody acting", d)
	default:
		d := pick(g, time.Minute, 4*time.Minute, 15*time.Minute)
		return newEvent(func(sim *simulation) { sim.pass(d) }, "%s pass", d)
	}
}

var (
	drain  = []clusterv1.Taint{{Key: v1alpha1.TaintDrain, Effect: clusterv1.TaintEffectNoSelect}}
	cordon = []clusterv1.Taint{{Key: v1alpha1.TaintCordon, Effect: clusterv1.TaintEffectNoSelectIfNew}}
)

func (g generator) match() v1alpha1.ClusterMatch {
	if g.IntN(3) == 0 {
		return v1alpha1.ClusterMatch{ClusterSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"region": pick(g, "eu", "us")}}}
	}
	return v1alpha1.ClusterMatch{ClusterNames: []string{g.cluster(), g.cluster()}}
}

func (g generator) placement() event {
	p := &v1alpha1.Placement{
		Strategy:       pick(g, "", "", "", v1alpha1.StrategyCapacity, v1alpha1.StrategyPacked, v1alpha1.StrategyDuplicated),
		Rebalance:      pick(g, "", "", "", v1alpha1.RebalanceManual),
		SpreadBy:       pick(g, "", "", "region"),
		MaxClusters:    pick(g, nil, nil, nil, new(1+g.Int32N(3))),
		MaxUnavailable: pick(g, nil, nil, new(intstr.FromInt32(2)), new(intstr.FromString("30%"))),
		Failover:       pick(g, nil, nil, nil, &v1alpha1.Failover{Enabled: new(false)}),
	}
	if g.IntN(3) == 0 {
		p.ClusterMatch = g.match()
	}
	for range g.IntN(3) {
		pref := v1alpha1.Preference{ClusterMatch: g.match(), MaxReplicas: pick(g, nil, nil, new(2+g.Int32N(4)))}
		if p.Strategy != v1alpha1.StrategyDuplicated {
			pref.Weight, pref.MinReplicas = new(g.Int32N(5)), pick(g, 0, 0, g.Int32N(3))
		}
		p.Preferences = append(p.Preferences, pref)
	}
	return newEvent(func(sim *simulation) { sim.edit(func(s *v1alpha1.FleetSpec) { s.Placement = p }) }, "the placement becomes %s", p)
}

func (g generator) rollout() event {
	r := &v1alpha1.Rollout{
		MaxConcurrent: pick(g, nil, nil, new(intstr.FromInt32(2))),
		OnFailure:     pick(g, "", v1alpha1.FailureRollback),
		Paused:        g.IntN(8) == 0,
	}
	for _, name := range []string{"first", "second"}[:g.IntN(3)] {
		r.Stages = append(r.Stages, v1alpha1.Stage{Name: name, ClusterMatch: g.match(), SoakSeconds: pick[int32](g, 0, 300), RequireApproval: g.IntN(4) == 0})
	}
	return newEvent(func(sim *simulation) { sim.edit(func(s *v1alpha1.FleetSpec) { s.Rollout = r }) }, "the rollout becomes %s", r)
}
