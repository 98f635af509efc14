package simulator

import (
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
	"github.com/flotilla-fleet/flotilla/spoke/agenttest"
)

const (
	nodes = 4
	// A big pod fits only on a large node. A cluster of either size has room for any count of small pods.
	smallNode, largeNode = 4, 32
	smallPod, bigPod     = 1, 8
	maxCount             = 12
)

type sickness string

const (
	healthy     sickness = "healthy"
	noPulls     sickness = "unable to pull images"
	noScheduler sickness = "without a scheduler"
	quotaOfOne  sickness = "limited to one pod by a quota"
)

// cluster is a spoke: its RemoteCluster, its agent, and the Kubernetes that runs the workload's pods.
type cluster struct {
	world *world
	*v1alpha1.RemoteCluster
	nodeCPU  int64
	sickness sickness
	// cutAt is when the connection to the hub was cut, or zero while it works.
	cutAt time.Time

	applied  *v1alpha1.AppliedBundle
	reporter agenttest.Reporter
	// pods are in the order of their ordinals. createError is why the controller can't add one.
	pods        []pod
	createError string
	// unreported is true if the agent has seen a change since its last report.
	unreported bool
	// podsChangeAt and reportChangesAt are when time alone next makes a difference.
	podsChangeAt, reportChangesAt time.Time
	capacity                      *v1alpha1.Capacity
}

func (c *cluster) bundle() *v1alpha1.Bundle { return c.world.bundles[c.Name] }
func (c *cluster) connected() bool          { return c.cutAt.IsZero() }
func (c *cluster) live() bool               { return c.Status.Conditions[0].Reason == v1alpha1.ReasonHeartbeat }

func (c *cluster) count(keep func(*pod) bool) (n int32) {
	for i := range c.pods {
		if keep(&c.pods[i]) {
			n++
		}
	}
	return n
}

func (c *cluster) readyPods() int32 { return c.count(func(p *pod) bool { return p.state == ready }) }

// sync copies the Bundle to the AppliedBundle, if the agent accepts it, and scales down at once.
func (c *cluster) sync() bool {
	b := c.bundle()
	if b == nil || !c.connected() || protocol.Compare(b, c.applied) != protocol.Newer {
		return false
	}
	c.applied = &v1alpha1.AppliedBundle{Spec: v1alpha1.AppliedBundleSpec{Source: protocol.VersionOfBundle(b).Source, BundleSpec: b.Spec}}
	if !c.world.statefulSet && len(c.pods) > int(b.Spec.Replicas) {
		// A ReplicaSet drops its least advanced pods first.
		worth := func(p pod) int {
			if p.reportedReady && p.state == ready {
				return int(ready) + 1
			}
			return int(p.state)
		}
		slices.SortStableFunc(c.pods, func(a, b pod) int { return worth(b) - worth(a) })
	}
	c.pods = c.pods[:min(len(c.pods), int(b.Spec.Replicas))]
	c.unreported, c.capacity = true, nil
	return true
}

// run lets the controller, the scheduler and the kubelets take one step, and reports whether any did.
func (c *cluster) run() bool {
	if c.applied == nil || c.applied.Spec.Remove {
		c.podsChangeAt = time.Time{}
		return false
	}
	now, createError := c.world.now, c.createError
	moved := c.runController(templateOf(&c.applied.Spec.Rendered)) || createError != c.createError
	c.podsChangeAt = time.Time{}
	for i := range c.pods {
		p := &c.pods[i]
		was := p.state
		if !p.scheduled() && c.sickness != noScheduler {
			c.schedule(p)
		}
		if p.scheduled() {
			var changesAt time.Time
			p.state, changesAt = p.nextState(c, now)
			c.podsChangeAt = earliest(c.podsChangeAt, changesAt)
		}
		moved = moved || p.state != was
	}
	if moved {
		c.unreported, c.capacity = true, nil
	}
	return moved
}

// runController creates the missing pods, and replaces old ones. It replaces a ready pod only while all new pods are
// ready. A Deployment keeps its last ready pod too, until another has taken over, unless there is no room for both.
func (c *cluster) runController(current *template) (moved bool) {
	fresh, share := pod{template: current, createdAt: c.world.now}, int(c.applied.Spec.Replicas)
	isOld := func(p *pod) bool { return p.hash != current.hash }
	c.createError = ""
	if current.behaviour == refused {
		c.createError = `serviceaccount "mistyped" not found`
		return false
	}
	for ; len(c.pods) < share; moved = true {
		if c.sickness == quotaOfOne && len(c.pods) > 0 {
			c.createError = "exceeded quota: pods"
			break
		}
		c.pods = append(c.pods, fresh)
	}
	rolling := c.count(func(p *pod) bool { return !isOld(p) && p.state != ready }) == 0
	for i := len(c.pods) - 1; i >= 0; i-- {
		switch p := &c.pods[i]; {
		case !isOld(p), p.state == ready && !rolling:
			continue
		case p.state == ready && share == 1 && len(c.pods) == 1 && !c.world.statefulSet && c.sickness != quotaOfOne:
			c.pods = append(c.pods, fresh)
		case len(c.pods) > share:
			c.pods = slices.Delete(c.pods, i, i+1)
		default:
			*p = pod{template: current, createdAt: c.world.now, reportedReady: p.reportedReady}
		}
		moved, rolling = true, false
	}
	return moved
}

// evict replaces the first pod. The agent reports that before the new pod has a node.
func (c *cluster) evict() {
	if len(c.pods) > 0 {
		c.pods[0] = pod{template: c.pods[0].template, createdAt: c.world.now, reportedReady: c.pods[0].reportedReady}
		c.unreported, c.capacity = true, nil
		c.report()
	}
}

func (c *cluster) freeCPU() (free [nodes]int64) {
	for node := range free {
		free[node] = c.nodeCPU
	}
	for i := range c.pods {
		if p := &c.pods[i]; p.scheduled() {
			free[p.node] -= p.cpu
		}
	}
	return free
}

func (c *cluster) schedule(p *pod) {
	free := c.freeCPU()
	if p.node, p.state = slices.Index(free[:], slices.Max(free[:])), starting; free[p.node] < p.cpu {
		p.state = unschedulable
	}
}

// report writes the Bundle's status, and reports whether the agent had anything to look at.
func (c *cluster) report() bool {
	b, now := c.bundle(), c.world.now
	due := !c.reportChangesAt.IsZero() && !now.Before(c.reportChangesAt)
	if b == nil || !c.connected() || !c.unreported && !due || protocol.Compare(b, c.applied) == protocol.Newer {
		return false
	}
	status, requeueAfter := c.reporter.Status(b, c.applied, c.objects(), now)
	if c.unreported, c.reportChangesAt = false, (time.Time{}); requeueAfter > 0 {
		c.reportChangesAt = now.Add(requeueAfter)
	}
	for i := range c.pods {
		c.pods[i].reportedReady = c.pods[i].state == ready
	}
	updated := *b
	updated.Status = status
	c.world.bundles[c.Name], c.world.hubHasWork = &updated, true
	if len(c.Status.Orphans) > 0 {
		c.edit(func(rc *v1alpha1.RemoteCluster) { rc.Status.Orphans = nil })
	}
	return true
}

func (c *cluster) podObjects() []corev1.Pod {
	objects := c.world.podBuffer[:len(c.pods)]
	for i := range c.pods {
		c.pods[i].fill(&objects[i], i)
	}
	return objects
}

func (c *cluster) objects() agenttest.Objects {
	objects := agenttest.Objects{Pods: c.podObjects()}
	if c.world.statefulSet {
		objects.StatefulSet = &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.StatefulSetSpec{PodManagementPolicy: appsv1.ParallelPodManagement}}
		if c.createError != "" {
			objects.Warnings = []corev1.Event{{Reason: "FailedCreate", Message: c.createError, LastTimestamp: metav1.NewTime(c.world.now)}}
		}
		return objects
	}
	objects.Deployment = &appsv1.Deployment{}
	if c.createError != "" {
		objects.Deployment.Status.Conditions = []appsv1.DeploymentCondition{
			{Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Reason: "FailedCreate", Message: c.createError},
		}
	}
	return objects
}

// capacityReport is the agent's report of the cluster's present capacity.
func (c *cluster) capacityReport() *v1alpha1.Capacity {
	if c.capacity != nil {
		return c.capacity
	}
	tally := capacity.NewTally()
	node := &corev1.Node{Status: corev1.NodeStatus{
		Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		Allocatable: corev1.ResourceList{"cpu": *resource.NewQuantity(c.nodeCPU, ""), "memory": *resource.NewQuantity(1<<40, ""), "pods": *resource.NewQuantity(110, "")},
	}}
	for i := range nodes {
		node.Name = strconv.Itoa(i)
		tally.AddNode(node)
	}
	pods := c.podObjects()
	for i := range pods {
		tally.AddPod(&pods[i], c.world.bundleName)
	}
	c.capacity = new(tally.Report())
	return c.capacity
}

// edit changes a copy of the RemoteCluster, as the hub's cache would show it.
func (c *cluster) edit(change func(*v1alpha1.RemoteCluster)) {
	c.RemoteCluster = c.DeepCopy()
	change(c.RemoteCluster)
	c.world.fleet, c.world.hubHasWork = nil, true
}

func (c *cluster) setLive(reason string) {
	c.edit(func(rc *v1alpha1.RemoteCluster) {
		rc.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: reason, LastTransitionTime: metav1.NewTime(c.world.now)}}
	})
}

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
