package plan

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const (
	// silentAfter is how long the simulated hub takes to notice a cut link.
	silentAfter = 40 * time.Second
	noCrash     = 1 << 30
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// world simulates a hub with one workload, and its spokes.
type world struct {
	plan    func(Input) Result
	now     time.Time
	spokes  []*spoke
	ordered bool

	// The workload, as its user left it.
	name               string
	count              int32
	spec               v1alpha1.FleetSpec
	policy             Policy
	revision           string
	approve, rebalance string

	// What the hub stores, and what it loses in a crash.
	memory  State
	history []string
	silence Silence

	last    Result
	witness witness
	// broken is the first promise that was broken.
	broken *breach
}

type breach struct{ check, detail string }

func (w *world) fail(check, format string, args ...any) {
	if w.broken == nil {
		w.broken = &breach{check, fmt.Sprintf(format, args...)}
	}
}

// newWorld has clusters a, b, c and so on, alternately in regions eu and us.
func newWorld(clusters int, count int32) *world {
	w := &world{plan: mustPlan, now: epoch, name: "web", count: count, revision: "good-0", silence: Silence{From: epoch}}
	for i := range clusters {
		w.spokes = append(w.spokes, &spoke{slots: 1000, Cluster: Cluster{
			Name: string(rune('a' + i)), Labels: map[string]string{"region": []string{"eu", "us"}[i%2]}, Joined: true, Live: true, Since: epoch,
		}})
	}
	w.edit(func(*v1alpha1.FleetSpec) {})
	return w
}

func (w *world) edit(change func(*v1alpha1.FleetSpec)) {
	change(&w.spec)
	var err error
	if w.policy, err = Compile(&w.spec); err != nil {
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

func (w *world) spoke(name string) *spoke { return w.spokes[name[0]-'a'] }

func (w *world) input() Input {
	in := Input{
		Namespace: "team", Name: w.name, Count: w.count, Ordered: w.ordered, Policy: w.policy,
		Revision: w.revision, History: w.history, Approve: w.approve, Rebalance: w.rebalance,
		Capacity: fitFunc(func(cluster, revision string) int64 { return w.spoke(cluster).room(revision) }),
		Observed: map[string]ObservedShare{}, State: w.memory, Now: w.now,
	}
	for _, s := range w.spokes {
		in.Clusters = append(in.Clusters, s.Cluster)
		if s.ordered.Replicas > 0 {
			in.Observed[s.Name] = s.current()
		}
	}
	w.silence = w.silence.Observe(in.Clusters, w.now)
	in.Silence = w.silence
	return in
}

// reconcile plans and writes as the hub does, and crashes after that many writes. It reports whether it wrote.
func (w *world) reconcile(writes int) bool {
	in := w.input()
	res := w.plan(in)
	w.last = res
	w.checkPlan(in, &res)

	var queue []func()
	var lowers bool
	if res.StateChanged {
		queue = append(queue, func() { w.remember(res.State) })
	}
	for _, lowering := range []bool{false, true} {
		for _, s := range w.spokes {
			if order := res.Shares[s.Name].Assignment; order != s.ordered && lowering == (order.Replicas < s.ordered.Replicas) {
				queue, lowers = append(queue, func() { w.checkWrite(s, order) }), lowering
			}
		}
	}
	if writes > 0 || !res.StateChanged {
		w.witness.decided(w, &res)
	}
	for _, write := range queue[:min(writes, len(queue))] {
		write()
	}
	if writes < len(queue) {
		w.restart()
	} else if !lowers {
		w.witness.counted = w.count
	}
	return len(queue) > 0
}

func (w *world) remember(m State) {
	var stored metav1.ObjectMeta
	if err := m.StoreOn(&stored); err != nil {
		panic(err)
	}
	w.memory = StateOf(&stored)
	if !slices.Contains(w.history, w.revision) {
		w.history = append(w.history, w.revision)
	}
}

func (w *world) restart() { w.silence = Silence{From: w.now} }

func (w *world) cut(s *spoke) {
	if s.cutAt.IsZero() {
		s.cutAt = w.now
	}
}

func (w *world) heal(s *spoke) {
	if s.cutAt = (time.Time{}); !s.Live {
		s.Live, s.Since = true, w.now
	}
}

func (w *world) wait(d time.Duration) {
	w.now = w.now.Add(d)
	for _, s := range w.spokes {
		if noticed := s.cutAt.Add(silentAfter); s.Live && !s.cutAt.IsZero() && !w.now.Before(noticed) {
			s.Live, s.Since = false, w.now
		}
	}
}

// round lets the hub and every spoke take one step, and reports whether anything changed.
func (w *world) round() bool {
	moved := w.reconcile(noCrash)
	for _, s := range w.spokes {
		applied, ran := s.apply(w.ordered), s.run()
		moved = s.tell() || applied || ran || moved
	}
	return moved
}

// settle runs until nothing changes without time passing.
func (w *world) settle() {
	for range 300 {
		if !w.round() || w.broken != nil {
			return
		}
	}
	w.fail(checkConverges, "it never comes to rest: %s", w)
}

// pass lets time pass. The hub plans only when it has asked to be woken, or a cluster falls silent.
func (w *world) pass(d time.Duration) {
	end := w.now.Add(d)
	for w.settle(); w.broken == nil; w.settle() {
		next := w.last.RequeueAt
		for _, s := range w.spokes {
			if noticed := s.cutAt.Add(silentAfter); s.Live && !s.cutAt.IsZero() && (next.IsZero() || noticed.Before(next)) {
				next = noticed
			}
		}
		if next.IsZero() || next.After(end) {
			break
		}
		w.wait(next.Sub(w.now))
	}
	w.now = end
}

// String gives the orders, as in "a=2 b=1".
func (w *world) String() string {
	return w.describe(func(s *spoke) any { return s.ordered.Replicas })
}

func (w *world) describe(value func(*spoke) any) string {
	var out []byte
	for _, s := range w.spokes {
		if s.ordered.Replicas > 0 {
			out = fmt.Appendf(out, " %s=%v", s.Name, value(s))
		}
	}
	return string(out[min(1, len(out)):])
}
