package simulator

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/status"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

const (
	// silentAfter is how long the hub takes to notice a lost connection.
	silentAfter = 40 * time.Second
	noCrash     = 1 << 30
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// world is a hub with one workload, and its spokes.
type world struct {
	now         time.Time
	clusters    []*cluster
	statefulSet bool
	// broken has the images that worked once, and now crash everywhere.
	broken map[string]bool

	// The hub's API server has these.
	manifest   manifest
	kind       kinds.Kind
	workload   v1alpha1.Workload
	meta       metav1.ObjectMeta
	status     v1alpha1.FleetStatus
	history    engine.History
	bundles    bundles.Set
	bundleName string
	uids       int
	quota      *fleetQuota

	// The hub's process has these.
	engine     *engine.Engine
	fleet      *engine.Fleet
	silence    plan.Silence
	hubHasWork bool
	last       engine.Decision

	record    record
	violated  *violation
	podBuffer [maxCount + 1]corev1.Pod
}

// newWorld has clusters a, b, c and so on, alternately in the regions eu and us. All have small nodes, and allow no privileges.
func newWorld(e *engine.Engine, name string, clusters int, count int32, statefulSet bool) *world {
	w := &world{
		now: epoch, engine: e, statefulSet: statefulSet, broken: map[string]bool{}, bundles: bundles.Set{}, silence: plan.Silence{From: epoch},
		meta: metav1.ObjectMeta{Namespace: "team", Name: name, CreationTimestamp: metav1.NewTime(epoch)},
	}
	for i := range clusters {
		c := &cluster{world: w, nodeCPU: smallNode, sickness: healthy, RemoteCluster: &v1alpha1.RemoteCluster{}}
		c.Name, c.Labels, c.Spec.ClusterDomain = string(rune('a'+i)), map[string]string{"region": []string{"eu", "us"}[i%2]}, "cluster.local"
		c.setLive(v1alpha1.ReasonHeartbeat)
		w.clusters = append(w.clusters, c)
	}
	w.edit(func(m *manifest) { *m = manifest{version: version{image: "good-0"}, count: count, mistake: noMistake} })
	w.bundleName = names.Bundle(w.ref())
	w.forgetLedger()
	return w
}

func (w *world) cluster(name string) *cluster    { return w.clusters[name[0]-'a'] }
func (w *world) ref() v1alpha1.WorkloadReference { return w.kind.Reference(w.workload) }

func (w *world) edit(change func(*manifest)) {
	change(&w.manifest)
	w.kind, w.workload = w.manifest.object(w.meta, w.statefulSet)
	w.hubHasWork = true
}

// hubReader implements engine.Reader and engine.FailoverClock.
type hubReader struct{ *world }

func (r hubReader) History(context.Context, v1alpha1.Workload) (engine.History, error) {
	return r.history, nil
}
func (hubReader) NamespaceLabels(context.Context, string) (map[string]string, error) { return nil, nil }
func (hubReader) Source(context.Context, string) revision.Source                     { return inputs }
func (hubReader) PlacementClusters(_ context.Context, namespace, name string) (sets.Set[string], error) {
	return engine.PlacementClusters(namespace, name, nil, nil)
}

func (r hubReader) Capacity(_ context.Context, name string) (*v1alpha1.Capacity, []v1alpha1.Bundle, error) {
	if b := r.bundles[name]; b != nil {
		return r.cluster(name).capacityReport(), []v1alpha1.Bundle{*b}, nil
	}
	return r.cluster(name).capacityReport(), nil, nil
}

func (r hubReader) Observe(clusters []plan.Cluster, now time.Time) plan.Silence {
	r.silence = r.silence.Observe(clusters, now)
	return r.silence
}

// decide runs the engine. The snapshot is nil if the workload is stalled with nothing to go on.
func (w *world) decide(req engine.Request, reader engine.Reader, explain bool) (*engine.Snapshot, engine.Decision, error) {
	if w.fleet == nil {
		remoteClusters := map[string]*v1alpha1.RemoteCluster{}
		for _, c := range w.clusters {
			remoteClusters[c.Name] = c.RemoteCluster
		}
		w.fleet = engine.NewFleet(remoteClusters)
	}
	req.Fleet = w.fleet
	ctx := context.Background()
	snapshot, err := w.engine.Gather(ctx, reader, req)
	if engine.Stalls(err) {
		return nil, engine.Decision{}, err
	}
	// Writes are visible at once, so no reservation is needed.
	defer w.engine.Release(req.Kind.Reference(req.Workload))
	return snapshot, must(must(snapshot, err).Decide(ctx, engine.DecideOptions{Now: w.now, FailoverClock: hubReader{w}, Explain: explain})), snapshot.Stall
}

func (w *world) request() engine.Request {
	*w.workload.FleetStatus() = w.status
	return engine.Request{Kind: w.kind, Workload: w.workload, Bundles: w.bundles}
}

// writesFor lists the hub's writes in their order.
func (w *world) writesFor(snapshot *engine.Snapshot, d *engine.Decision) (writes []func()) {
	if d.Plan.StateChanged || w.history.Latest() != snapshot.Current.ID {
		writes = append(writes, func() { w.storeRevision(snapshot.Current, d.Plan.State) })
	}
	changes := bundles.Diff(&bundles.View{Ref: w.ref(), Fleet: w.fleet, Bundles: w.bundles}, d.Desired, w.now).Except(d.Untouched)
	for _, b := range slices.Concat(changes.Raise, changes.Lower) {
		writes = append(writes, func() { w.writeBundle(b) })
	}
	for _, b := range changes.Delete {
		writes = append(writes, func() { w.deleteBundle(w.cluster(b.Labels[v1alpha1.LabelCluster])) })
	}
	return writes
}

// reconcile does as the workload controller does, and crashes after that many writes.
func (w *world) reconcile(maxWrites int) {
	w.hubHasWork = false
	snapshot, decision, stall := w.decide(w.request(), hubReader{w}, false)
	w.last = decision
	input := status.Workload{Ref: w.ref(), Fleet: w.fleet, Bundles: w.bundles, Previous: &w.status, Now: w.now, Plan: decision.Plan}
	if snapshot == nil {
		input.Plan.Desired = int64(w.manifest.count)
		if r := &w.record; r.revision != "" && !w.lost(r.revision) && !w.lost(r.good) && len(w.history.State().Accepted) > 0 {
			w.fail(checkRestores, "the hub has stopped planning, although it has an accepted spec: %v", stall)
		}
	} else {
		writes := w.writesFor(snapshot, &w.last)
		if maxWrites > 0 || len(writes) == 0 {
			w.checkPlan(snapshot)
		}
		for _, write := range writes[:min(maxWrites, len(writes))] {
			write()
		}
		if maxWrites < len(writes) {
			w.restart()
			return
		}
		w.checkQuota()
		if input.Acted = true; stall == nil {
			input.Revision = snapshot.Current.ID
		}
	}
	if stall != nil {
		input.Fault = &status.Fault{Reason: v1alpha1.ReasonInvalidSpec, Message: stall.Error()}
	}
	w.status = input.Status()
	w.checkStatus()
}

func (w *world) storeRevision(current *revision.Revision, state plan.State) {
	var stored appsv1.ControllerRevision
	if i := slices.Index(w.history.IDs(), current.ID); i >= 0 {
		stored = w.history[i]
		w.history = slices.Delete(w.history, i, i+1)
	} else {
		// Equal contents may share a UID, which only keys a cache.
		stored.UID, stored.Labels, stored.Data.Raw = types.UID(current.ID), map[string]string{v1alpha1.LabelRevision: current.ID}, must(current.Marshal())
	}
	if err := state.StoreOn(&stored.ObjectMeta); err != nil {
		panic(err)
	}
	w.history, w.hubHasWork = append(w.history, stored), true
}

func (w *world) writeBundle(b *v1alpha1.Bundle) {
	c := w.cluster(b.Labels[v1alpha1.LabelCluster])
	if old := c.bundle(); old != nil {
		b.Status = old.Status
	} else {
		w.uids++
		b.UID = types.UID(strconv.Itoa(w.uids))
	}
	b.Generation++
	w.checkWrite(c, b, func() { w.bundles[c.Name] = b })
	c.unreported, w.hubHasWork = true, true
}

func (w *world) deleteBundle(c *cluster) {
	if len(c.pods) > 0 {
		w.fail(checkFinishes, "the Bundle of %s is deleted while it has pods", c.Name)
	}
	delete(w.bundles, c.Name)
	c.applied, c.reportChangesAt, w.hubHasWork = nil, time.Time{}, true
}

func (w *world) restart() {
	w.silence, w.hubHasWork = plan.Silence{From: w.now}, true
	w.forgetLedger()
}

// rebuild replaces the hub by a new one with the same manifests. The agents join it, and list their pods as orphans.
func (w *world) rebuild() {
	w.history, w.status, w.bundles, w.record = nil, v1alpha1.FleetStatus{}, bundles.Set{}, record{}
	for _, c := range w.clusters {
		if w.heal(c); c.applied != nil && !c.applied.Spec.Remove {
			c.edit(func(rc *v1alpha1.RemoteCluster) {
				rc.Status.Orphans, rc.Status.Capacity = []v1alpha1.WorkloadReference{w.ref()}, *c.capacityReport()
			})
		}
		for i := range c.pods {
			c.pods[i].reportedReady = false
		}
		c.reportChangesAt = time.Time{}
	}
	w.restart()
}

func (w *world) cut(c *cluster) {
	if c.connected() {
		c.cutAt = w.now
	}
}

// heal restores a connection. An agent sends no heartbeat until it has reported.
func (w *world) heal(c *cluster) {
	c.cutAt = time.Time{}
	if !c.live() {
		c.sync()
		c.report()
		c.setLive(v1alpha1.ReasonHeartbeat)
	}
}

// wait advances the time with nobody acting.
func (w *world) wait(d time.Duration) {
	w.now = w.now.Add(d)
	for _, c := range w.clusters {
		if c.live() && !c.connected() && !w.now.Before(c.cutAt.Add(silentAfter)) {
			c.setLive(v1alpha1.ReasonSilent)
		}
	}
	if at := w.last.Plan.RequeueAt; !at.IsZero() && !w.now.Before(at) {
		w.hubHasWork = true
	}
}

// round lets the hub and every spoke take one step, and reports whether there is more to do.
func (w *world) round() (busy bool) {
	if w.hubHasWork {
		w.reconcile(noCrash)
	}
	for _, c := range w.clusters {
		synced, ran := c.sync(), c.run()
		busy = c.report() || synced || ran || busy
	}
	return busy || w.hubHasWork
}

// settle runs until nothing changes without time passing. Pods that start at once get no report of their own, to save time.
func (w *world) settle() {
	for range 100 {
		if w.hubHasWork {
			w.reconcile(noCrash)
		}
		for _, c := range w.clusters {
			c.sync()
			for range 2 * maxCount {
				if !c.run() {
					break
				}
			}
			c.report()
		}
		if w.violated != nil {
			return
		}
		if !w.hubHasWork {
			w.checkAtRest()
			return
		}
	}
	w.fail(checkNoCause, "it never settles: %s", w)
}

// pass advances the time. The hub plans only after an event, or when it has asked for a requeue.
func (w *world) pass(d time.Duration) {
	end := w.now.Add(d)
	for w.settle(); w.violated == nil && w.now.Before(end); w.settle() {
		next := earliest(end, w.last.Plan.RequeueAt)
		for _, c := range w.clusters {
			if next = earliest(next, c.podsChangeAt); c.connected() {
				next = earliest(next, c.reportChangesAt)
			} else if c.live() {
				next = earliest(next, c.cutAt.Add(silentAfter))
			}
		}
		w.wait(max(next.Sub(w.now), time.Millisecond))
	}
}

// String lists the ready and the applied replicas of each cluster, as in "a=2/2×good-0 b=0/1×crashing-1".
func (w *world) String() string {
	var shares []string
	for _, c := range w.clusters {
		if c.applied != nil && !c.applied.Spec.Remove {
			shares = append(shares, fmt.Sprintf("%s=%d/%d×%s", c.Name, c.readyPods(), c.applied.Spec.Replicas, templateOf(&c.applied.Spec.Rendered).image))
		}
	}
	return strings.Join(shares, " ")
}
