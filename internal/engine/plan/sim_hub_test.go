package plan

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const (
	// silentAfter is how long the simulated hub takes to notice a lost connection.
	silentAfter = 40 * time.Second
	noCrash     = 1 << 30
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// simulation is a simulated hub with one workload, and its spokes.
type simulation struct {
	plan        func(Input) Result
	now         time.Time
	spokes      []*spoke
	statefulSet bool

	// The workload, as its user left it.
	name               string
	count              int32
	spec               v1alpha1.FleetSpec
	policy             Policy
	revision           string
	approve, rebalance string

	// The hub stores state and history. It loses silence in a crash.
	state   State
	history []string
	silence Silence

	last   Result
	record checkRecord
	// violated is the first promise that was broken.
	violated *violation
}

type violation struct{ check, detail string }

func (sim *simulation) fail(check, format string, args ...any) {
	if sim.violated == nil {
		sim.violated = &violation{check, fmt.Sprintf(format, args...)}
	}
}

// newSimulation has clusters a, b, c and so on, alternately in regions eu and us.
func newSimulation(clusters int, count int32) *simulation {
	sim := &simulation{plan: mustPlan, now: epoch, name: "web", count: count, revision: "good-0", silence: Silence{From: epoch}}
	for i := range clusters {
		sim.spokes = append(sim.spokes, &spoke{podCapacity: 1000, Cluster: Cluster{
			Name: string(rune('a' + i)), Labels: map[string]string{"region": []string{"eu", "us"}[i%2]}, Joined: true, Live: true, Since: epoch,
		}})
	}
	sim.edit(func(*v1alpha1.FleetSpec) {})
	return sim
}

func (sim *simulation) edit(change func(*v1alpha1.FleetSpec)) {
	change(&sim.spec)
	var err error
	if sim.policy, err = Compile(&sim.spec); err != nil {
		panic(err)
	}
}

// mustPlan is Plan for an Input whose CapacityChecker never fails.
func mustPlan(in Input) Result { return must(Plan(in)) }

func must(res Result, err error) Result {
	if err != nil {
		panic(err)
	}
	return res
}

// fitFunc is a CapacityChecker that never fails.
type fitFunc func(cluster, revision string) int64

func (f fitFunc) Fit(cluster, revision string) (int64, error) { return f(cluster, revision), nil }

func (fitFunc) FitAfterUpdate(string, string) (int64, error) { return unlimited, nil }

// admitAll is an Admission that refuses nothing.
type admitAll struct{}

func (admitAll) Refusals(string) map[string]Refusal { return nil }

func (sim *simulation) spoke(name string) *spoke { return sim.spokes[name[0]-'a'] }

func (sim *simulation) input() Input {
	in := Input{
		Namespace: "team", Name: sim.name, Count: sim.count, StatefulSet: sim.statefulSet, Policy: sim.policy,
		Revision: sim.revision, History: sim.history, Approve: sim.approve, Rebalance: sim.rebalance,
		Capacity:  fitFunc(func(cluster, revision string) int64 { return sim.spoke(cluster).freeCapacity(revision) }),
		Admission: admitAll{}, Observed: map[string]ObservedShare{}, State: sim.state, Now: sim.now,
	}
	for _, s := range sim.spokes {
		in.Clusters = append(in.Clusters, s.Cluster)
		if s.assigned.Replicas > 0 {
			in.Observed[s.Name] = s.observed()
		}
	}
	sim.silence = sim.silence.Observe(in.Clusters, sim.now)
	in.Silence = sim.silence
	return in
}

// reconcile plans and writes as the hub does, and crashes after that many writes. It reports whether it wrote.
func (sim *simulation) reconcile(writes int) bool {
	in := sim.input()
	res := sim.plan(in)
	sim.last = res
	sim.checkPlan(in, &res)

	var queue []func()
	var lowers bool
	if res.StateChanged {
		queue = append(queue, func() { sim.storeState(res.State) })
	}
	for _, lowering := range []bool{false, true} {
		for _, s := range sim.spokes {
			if assignment := res.Shares[s.Name].Assignment; assignment != s.assigned && lowering == (assignment.Replicas < s.assigned.Replicas) {
				queue, lowers = append(queue, func() { sim.checkWrite(s, assignment) }), lowering
			}
		}
	}
	if writes > 0 || !res.StateChanged {
		sim.record.addPlan(sim, &res)
	}
	for _, write := range queue[:min(writes, len(queue))] {
		write()
	}
	if writes < len(queue) {
		sim.restart()
	} else if !lowers {
		sim.record.counted = sim.count
	}
	return len(queue) > 0
}

func (sim *simulation) storeState(m State) {
	var stored metav1.ObjectMeta
	if err := m.StoreOn(&stored); err != nil {
		panic(err)
	}
	sim.state = StateOf(&stored)
	if !slices.Contains(sim.history, sim.revision) {
		sim.history = append(sim.history, sim.revision)
	}
}

func (sim *simulation) restart() { sim.silence = Silence{From: sim.now} }

func (sim *simulation) cut(s *spoke) {
	if s.cutAt.IsZero() {
		s.cutAt = sim.now
	}
}

func (sim *simulation) heal(s *spoke) {
	if s.cutAt = (time.Time{}); !s.Live {
		s.Live, s.Since = true, sim.now
	}
}

func (sim *simulation) wait(d time.Duration) {
	sim.now = sim.now.Add(d)
	for _, s := range sim.spokes {
		if noticed := s.cutAt.Add(silentAfter); s.Live && !s.cutAt.IsZero() && !sim.now.Before(noticed) {
			s.Live, s.Since = false, sim.now
		}
	}
}

// round lets the hub and every spoke take one step, and reports whether anything changed.
func (sim *simulation) round() bool {
	moved := sim.reconcile(noCrash)
	for _, s := range sim.spokes {
		applied, ran := s.apply(sim.statefulSet), s.run()
		moved = s.sendReport() || applied || ran || moved
	}
	return moved
}

// settle runs until nothing changes without time passing.
func (sim *simulation) settle() {
	for range 300 {
		if !sim.round() || sim.violated != nil {
			return
		}
	}
	sim.fail(checkConverges, "it never settles: %s", sim)
}

// pass advances the time. The hub plans only when it has asked for a requeue, or when a cluster turns Silent.
func (sim *simulation) pass(d time.Duration) {
	end := sim.now.Add(d)
	for sim.settle(); sim.violated == nil; sim.settle() {
		next := sim.last.RequeueAt
		for _, s := range sim.spokes {
			if noticed := s.cutAt.Add(silentAfter); s.Live && !s.cutAt.IsZero() && (next.IsZero() || noticed.Before(next)) {
				next = noticed
			}
		}
		if next.IsZero() || next.After(end) {
			break
		}
		sim.wait(next.Sub(sim.now))
	}
	sim.now = end
}

// String lists the assigned replicas, as in "a=2 b=1".
func (sim *simulation) String() string {
	return sim.describe(func(s *spoke) any { return s.assigned.Replicas })
}

func (sim *simulation) describe(value func(*spoke) any) string {
	var out []byte
	for _, s := range sim.spokes {
		if s.assigned.Replicas > 0 {
			out = fmt.Appendf(out, " %s=%v", s.Name, value(s))
		}
	}
	return string(out[min(1, len(out)):])
}
