package simulator

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// longDomain is too long for the host names of exec nodes.
var longDomain = strings.Repeat("very-long.", 5) + "local"

var (
	drain  = []clusterv1.Taint{{Key: v1alpha1.TaintDrain, Effect: clusterv1.TaintEffectNoSelect}}
	cordon = []clusterv1.Taint{{Key: v1alpha1.TaintCordon, Effect: clusterv1.TaintEffectNoSelectIfNew}}
)

// event is one step of a history. It is valid in any state, so a history can be shrunk by dropping events.
type event struct {
	describe func() string
	do       func(*world)
}

func newEvent(do func(*world), format string, args ...any) event {
	return event{func() string { return fmt.Sprintf(format, args...) }, do}
}

// asJSON prints a value as JSON.
type asJSON[T any] struct{ value T }

func (j asJSON[T]) String() string { return string(must(json.Marshal(j.value))) }

// history is a starting fleet and a sequence of events.
type history struct {
	seed        uint64
	clusters    int
	count       int32
	statefulSet bool
	events      []event
}

// generator draws random histories.
type generator struct {
	*rand.Rand
	clusters int
}

func pick[T any](g generator, from ...T) T { return from[g.IntN(len(from))] }
func (g generator) oneIn(n int) bool       { return g.IntN(n) == 0 }
func (g generator) cluster() string        { return string(rune('a' + g.IntN(g.clusters))) }

func newHistory(seed uint64) history {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 1))}
	g.clusters = 2 + g.IntN(3)
	h := history{seed: seed, clusters: g.clusters, count: 1 + g.Int32N(maxCount), statefulSet: g.oneIn(8)}
	h.events = []event{g.placement(), g.rollout(), g.privileges(true), g.largeNodes()}
	if g.oneIn(4) {
		h.events = append(h.events, pick(g, g.version(), g.sickness(), g.sickness(), g.quotas()))
	}
	h.events = append(h.events, newEvent((*world).settle, "everything settles"))
	for range 2 + g.IntN(4) {
		h.events = append(h.events, g.cause())
		for range g.IntN(3) {
			h.events = append(h.events, g.progress())
		}
		if g.oneIn(10) {
			// Whatever is under way loses most of its clusters.
			h.events = append(h.events, newEvent((*world).settle, "everything settles"),
				pick(g, editing(func(m *manifest) { m.count = 1 }, "the count becomes 1"), g.placement()))
		}
	}
	return h
}

// cause returns a change by a user, or a fault.
func (g generator) cause() event {
	name := g.cluster()
	switch g.IntN(26) {
	case 0, 1, 2:
		n := pick(g, 0, 1, 1+g.Int32N(maxCount), 1+g.Int32N(maxCount))
		return editing(func(m *manifest) { m.count = n }, "the count becomes %d", n)
	case 3, 4, 5, 6, 7, 8, 9:
		return g.version()
	case 10:
		return g.placement()
	case 11:
		return g.rollout()
	case 12:
		stage := pick(g, "first", "second")
		return newEvent(func(w *world) { w.edit(func(m *manifest) { m.approve = w.status.Revision + "/" + stage }) }, "stage %s is approved", stage)
	case 13:
		mistake := pick(g, badOverride, badOverride, badPlacement, noMistake)
		return editing(func(m *manifest) { m.mistake = mistake }, "the spec is %s", mistake)
	case 14, 15:
		taints := pick(g, nil, drain, drain, cordon)
		return editingCluster(name, func(rc *v1alpha1.RemoteCluster) { rc.Spec.Taints = taints }, "gets the taints %v", taints)
	case 16, 17:
		return newEvent(func(w *world) { w.cut(w.cluster(name)) }, "%s is cut off", name)
	case 18:
		return newEvent(func(w *world) { w.heal(w.cluster(name)) }, "the connection to %s is restored", name)
	case 19, 20:
		return g.sickness()
	case 21:
		return pick(g, g.privileges(g.oneIn(2)), newEvent(func(w *world) { w.cluster(name).evict() }, "a pod on %s is evicted", name))
	case 22:
		return newEvent(func(w *world) { w.broken[w.manifest.image] = true }, "the present image starts to crash everywhere")
	case 23, 24:
		return g.loss()
	default:
		return pick(g,
			editingCluster(name, func(rc *v1alpha1.RemoteCluster) { rc.Spec.ClusterDomain = longDomain }, "gets a long domain"),
			editingCluster(name, func(rc *v1alpha1.RemoteCluster) { rc.Labels["region"] = "us" }, "is relabelled to the region us"),
			editing(func(m *manifest) { m.rebalance += "+" }, "a rebalance is asked for"))
	}
}

func editing(change func(*manifest), format string, args ...any) event {
	return newEvent(func(w *world) { w.edit(change) }, format, args...)
}

func editingCluster(name string, change func(*v1alpha1.RemoteCluster), format string, args ...any) event {
	return newEvent(func(w *world) { w.cluster(name).edit(change) }, name+" "+format, args...)
}

func (g generator) version() event {
	v := version{
		image:      fmt.Sprintf("%s-%d", pick(g, good, good, good, crashing, crashing, flaky, slow, refused), g.IntN(2)),
		privileged: g.oneIn(6), big: g.oneIn(6), privilegedInUS: g.oneIn(12),
	}
	return newEvent(func(w *world) { w.changeVersion(v) }, "the version becomes %+v", v)
}

func (g generator) sickness() event {
	name, sickness := g.cluster(), pick(g, healthy, noPulls, noScheduler, quotaOfOne)
	return newEvent(func(w *world) { w.cluster(name).sickness = sickness }, "%s becomes %s", name, sickness)
}

// quotas limits every cluster to one pod, or all but one.
func (g generator) quotas() event {
	spared := pick(g, "none", g.cluster())
	return newEvent(func(w *world) {
		for _, c := range w.clusters {
			if c.Name != spared {
				c.sickness = quotaOfOne
			}
		}
	}, "every cluster except %s becomes %s", spared, quotaOfOne)
}

func (g generator) privileges(allow bool) event {
	return editingCluster(g.cluster(), func(rc *v1alpha1.RemoteCluster) {
		if rc.Spec.PrivilegedNamespaces = nil; allow {
			rc.Spec.PrivilegedNamespaces = &metav1.LabelSelector{}
		}
	}, "allows privileges: %t", allow)
}

func (g generator) largeNodes() event {
	name := g.cluster()
	return newEvent(func(w *world) { w.cluster(name).nodeCPU = largeNode }, "%s has large nodes", name)
}

func (g generator) loss() event {
	return pick(g,
		newEvent(func(w *world) { w.loseHistory(len(w.history)) }, "the ControllerRevisions are deleted"),
		newEvent(func(w *world) { w.loseHistory(1) }, "the newest ControllerRevision is deleted"),
		newEvent((*world).rebuild, "the hub is rebuilt from the manifests"))
}

// loseHistory deletes the newest revisions. The hub then forgets the failures that it hasn't put in the status.
func (w *world) loseHistory(n int) {
	w.history, w.hubHasWork = w.history[:max(0, len(w.history)-n)], true
	if w.status.Rollout == nil || !failed(w.status.Rollout) {
		clear(w.record.failing)
	}
}

// progress returns a step by the hub, an agent or the clock.
func (g generator) progress() event {
	name := g.cluster()
	switch g.IntN(12) {
	case 0:
		n := g.IntN(3)
		return newEvent(func(w *world) { w.reconcile(n) }, "the hub plans, and crashes after %d writes", n)
	case 1:
		return newEvent(func(w *world) { w.reconcile(noCrash) }, "the hub plans")
	case 2:
		return newEvent(func(w *world) { w.cluster(name).sync() }, "%s applies its Bundle, and doesn't report yet", name)
	case 3, 4:
		return newEvent(func(w *world) { w.round() }, "everyone takes a step")
	case 5, 6:
		return newEvent((*world).settle, "everything settles")
	case 7, 8:
		d := pick(g, silentAfter, 160*time.Second, deadline+time.Minute)
		return newEvent(func(w *world) { w.pass(d) }, "%s pass", d)
	default:
		return newEvent((*world).passLong, "%s pass", longWait)
	}
}

func (g generator) match() v1alpha1.ClusterMatch {
	if g.oneIn(3) {
		return region(pick(g, "eu", "us"))
	}
	return v1alpha1.ClusterMatch{ClusterNames: []string{g.cluster(), g.cluster()}}
}

func (g generator) placement() event {
	p := &v1alpha1.Placement{
		Strategy:       pick(g, "", "", "", v1alpha1.StrategyCapacity, v1alpha1.StrategyPacked, v1alpha1.StrategyDuplicated),
		MaxClusters:    pick(g, nil, nil, nil, new(1+g.Int32N(2))),
		MaxUnavailable: pick(g, nil, nil, nil, new(intstr.FromString("30%"))),
	}
	if g.oneIn(5) {
		p.ClusterMatch = g.match()
	}
	if g.oneIn(6) {
		p.Preferences = []v1alpha1.Preference{{ClusterMatch: g.match(), MaxReplicas: new(2 + g.Int32N(3))}}
	}
	return editing(func(m *manifest) { m.placement = p }, "the placement becomes %s", asJSON[*v1alpha1.Placement]{p})
}

func (g generator) rollout() event {
	r := &v1alpha1.Rollout{
		ProgressDeadlineSeconds: int32(deadline.Seconds()),
		MaxConcurrent:           pick(g, nil, nil, nil, new(intstr.FromInt32(2))),
		OnFailure:               pick(g, "", v1alpha1.FailureRollback),
		Paused:                  g.oneIn(8),
	}
	for _, name := range []string{"first", "second"}[:g.IntN(3)] {
		r.Stages = append(r.Stages, v1alpha1.Stage{Name: name, ClusterMatch: g.match(), SoakSeconds: pick(g, 0, int32(soak.Seconds())), RequireApproval: g.oneIn(4)})
	}
	return editing(func(m *manifest) { m.rollout = r }, "the rollout becomes %s", asJSON[*v1alpha1.Rollout]{r})
}
