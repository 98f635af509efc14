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

// event is one line of a story. It makes sense in any state, so a story can be shrunk by dropping lines.
type event struct {
	format string
	args   []any
	do     func(*world)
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

func line(do func(*world), format string, args ...any) event { return event{format, args, do} }

// story is a world's history.
type story struct {
	seed     uint64
	clusters int
	count    int32
	ordered  bool
	events   []event
}

// author draws stories.
type author struct {
	*rand.Rand
	clusters int
}

func newStory(seed uint64) story {
	a := author{Rand: rand.New(rand.NewPCG(seed, 0))}
	a.clusters = 2 + a.IntN(4)
	s := story{seed: seed, clusters: a.clusters, count: a.Int32N(16), ordered: a.IntN(4) == 0}
	s.events = []event{a.placement(), a.rollout(), line((*world).settle, "everything settles")}
	for range 4 + a.IntN(10) {
		s.events = append(s.events, a.cause())
		for range a.IntN(4) {
			s.events = append(s.events, a.progress())
		}
	}
	return s
}

func pick[T any](a author, from ...T) T { return from[a.IntN(len(from))] }

func (a author) cluster() string { return string(rune('a' + a.IntN(a.clusters))) }

// cause is something that a user or the world does.
func (a author) cause() event {
	name := a.cluster()
	switch a.IntN(22) {
	case 0, 1:
		n := a.Int32N(16)
		return line(func(w *world) { w.count = n }, "the count becomes %d", n)
	case 2, 3:
		return a.placement()
	case 4:
		return a.rollout()
	case 5, 6, 7:
		revision := fmt.Sprintf("%s-%d", pick(a, "good", "good", "crashing", "huge"), a.IntN(3))
		return line(func(w *world) { w.revision = revision }, "the revision becomes %s", revision)
	case 8:
		stage := pick(a, "first", "second", v1alpha1.LastStage)
		return line(func(w *world) { w.approve = w.revision + "/" + stage }, "stage %s is approved", stage)
	case 9:
		return line(func(w *world) { w.rebalance += "+" }, "a rebalance is asked for")
	case 10, 11:
		taints := pick(a, nil, drain, drain, cordon, []clusterv1.Taint{{Key: "dear", Effect: clusterv1.TaintEffectPreferNoSelect}})
		return line(func(w *world) { w.spoke(name).Taints = taints }, "%s gets the taints %v", name, taints)
	case 12, 13:
		return line(func(w *world) { w.cut(w.spoke(name)) }, "%s is cut off", name)
	case 14:
		return line(func(w *world) {
			for _, s := range w.spokes {
				w.heal(s)
			}
		}, "every link heals")
	case 15:
		return line(func(w *world) { w.heal(w.spoke(name)) }, "the link to %s heals", name)
	case 16:
		return line(func(w *world) { w.spoke(name).slow = !w.spoke(name).slow }, "pods on %s stop, or resume, turning ready", name)
	case 17:
		n := 1 + a.IntN(5)
		return line(func(w *world) { w.spoke(name).kill(n) }, "%d pods on %s turn unready", n, name)
	case 18:
		n := a.IntN(6)
		return line(func(w *world) { w.spoke(name).slots = n }, "%s has room for %d pods", name, n)
	case 19:
		return line(func(w *world) {
			s := w.spoke(name)
			w.cut(s)
			w.pass(4 * time.Minute)
			if s.kill(2); w.last.Shares[name].Target < s.ordered.Replicas {
				s.doubt()
			}
			w.heal(s)
			w.wait(maxSettling)
			w.reconcile(noCrash)
		}, "%s loses pods during a long cut, and is slow to report on its return", name)
	case 20:
		return line(func(w *world) {
			s := w.spoke(name)
			s.Taints = drain
			w.round()
			w.reconcile(noCrash)
			s.apply(w.ordered)
			s.Taints = nil
			w.reconcile(noCrash)
			w.reconcile(noCrash)
		}, "a drain of %s is called off before it has reported its pods gone", name)
	default:
		barred := pick(a, "", "it is barred")
		return line(func(w *world) { w.spoke(name).Barred = barred }, "%s: %q", name, barred)
	}
}

// progress is the hub, an agent or the clock going on.
func (a author) progress() event {
	name := a.cluster()
	switch a.IntN(12) {
	case 0, 1:
		n := a.IntN(3)
		return line(func(w *world) { w.reconcile(n) }, "the hub plans, and crashes after %d writes", n)
	case 2, 3:
		return line(func(w *world) { w.reconcile(noCrash) }, "the hub plans")
	case 4:
		return line(func(w *world) { w.spoke(name).apply(w.ordered) }, "%s obeys, and doesn't report yet", name)
	case 5:
		return line(func(w *world) { w.spoke(name).tell() }, "%s reports", name)
	case 6, 7:
		return line(func(w *world) { w.round() }, "everyone takes a step")
	case 8:
		return line((*world).settle, "everything settles")
	case 9:
		d := pick(a, silentAfter, 3*time.Minute)
		return line(func(w *world) { w.wait(d) }, "%s pass with nobody acting", d)
	default:
		d := pick(a, time.Minute, 4*time.Minute, 15*time.Minute)
		return line(func(w *world) { w.pass(d) }, "%s pass", d)
	}
}

var (
	drain  = []clusterv1.Taint{{Key: v1alpha1.TaintDrain, Effect: clusterv1.TaintEffectNoSelect}}
	cordon = []clusterv1.Taint{{Key: v1alpha1.TaintCordon, Effect: clusterv1.TaintEffectNoSelectIfNew}}
)

func (a author) match() v1alpha1.ClusterMatch {
	if a.IntN(3) == 0 {
		return v1alpha1.ClusterMatch{ClusterSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"region": pick(a, "eu", "us")}}}
	}
	return v1alpha1.ClusterMatch{ClusterNames: []string{a.cluster(), a.cluster()}}
}

func (a author) placement() event {
	p := &v1alpha1.Placement{
		Strategy:       pick(a, "", "", "", v1alpha1.StrategyCapacity, v1alpha1.StrategyPacked, v1alpha1.StrategyDuplicated),
		Rebalance:      pick(a, "", "", "", v1alpha1.RebalanceManual),
		SpreadBy:       pick(a, "", "", "region"),
		MaxClusters:    pick(a, nil, nil, nil, new(1+a.Int32N(3))),
		MaxUnavailable: pick(a, nil, nil, new(intstr.FromInt32(2)), new(intstr.FromString("30%"))),
		Failover:       pick(a, nil, nil, nil, &v1alpha1.Failover{Enabled: new(false)}),
	}
	if a.IntN(3) == 0 {
		p.ClusterMatch = a.match()
	}
	for range a.IntN(3) {
		pref := v1alpha1.Preference{ClusterMatch: a.match(), MaxReplicas: pick(a, nil, nil, new(2+a.Int32N(4)))}
		if p.Strategy != v1alpha1.StrategyDuplicated {
			pref.Weight, pref.MinReplicas = new(a.Int32N(5)), pick(a, 0, 0, a.Int32N(3))
		}
		p.Preferences = append(p.Preferences, pref)
	}
	return line(func(w *world) { w.edit(func(s *v1alpha1.FleetSpec) { s.Placement = p }) }, "the placement becomes %s", p)
}

func (a author) rollout() event {
	r := &v1alpha1.Rollout{
		MaxConcurrent: pick(a, nil, nil, new(intstr.FromInt32(2))),
		OnFailure:     pick(a, "", v1alpha1.FailureRollback),
		Paused:        a.IntN(8) == 0,
	}
	for _, name := range []string{"first", "second"}[:a.IntN(3)] {
		r.Stages = append(r.Stages, v1alpha1.Stage{Name: name, ClusterMatch: a.match(), SoakSeconds: pick[int32](a, 0, 300), RequireApproval: a.IntN(4) == 0})
	}
	return line(func(w *world) { w.edit(func(s *v1alpha1.FleetSpec) { s.Rollout = r }) }, "the rollout becomes %s", r)
}
