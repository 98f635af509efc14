package e2e

import (
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
)

func (e *testEnv) cluster(name string) *v1alpha1.RemoteCluster {
	e.Helper()
	rc := &v1alpha1.RemoteCluster{}
	e.Must(e.hub.Get(e.ctx, client.ObjectKey{Name: name}, rc))
	return rc
}

func (e *testEnv) awaitLive(spokes ...string) {
	e.Helper()
	for _, spoke := range spokes {
		e.Eventually(spoke+" is live", func() error {
			return hasCondition(e.cluster(spoke).Status.Conditions, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonHeartbeat)
		})
	}
}

func (e *testEnv) awaitSilent(spokes ...string) {
	e.Helper()
	for _, spoke := range spokes {
		e.Eventually(spoke+" is silent", func() error {
			return hasCondition(e.cluster(spoke).Status.Conditions, v1alpha1.ConditionReady, metav1.ConditionUnknown, v1alpha1.ReasonSilent)
		})
	}
}

// cut breaks spokes' connections to the hub, until heal or the end of the test.
func (e *testEnv) cut(spokes ...string) {
	e.Helper()
	e.Cleanup(func() { e.heal(spokes...) })
	for _, spoke := range spokes {
		e.Must(e.fleet.Cut(spoke))
	}
}

// heal restores spokes' connections, and waits for their heartbeats.
func (e *testEnv) heal(spokes ...string) {
	e.Helper()
	for _, spoke := range spokes {
		e.Must(e.fleet.Heal(spoke))
	}
	for _, spoke := range spokes {
		e.awaitHeartbeats(spoke, 1)
	}
	e.awaitLive(spokes...)
}

func (e *testEnv) lease(spoke string) *coordinationv1.Lease {
	e.Helper()
	lease := &coordinationv1.Lease{}
	e.Must(e.hub.Get(e.ctx, client.ObjectKey{Namespace: names.ClusterNamespace(spoke), Name: names.Agent}, lease))
	return lease
}

// awaitHeartbeats waits for that many heartbeats of a spoke. A heartbeat shows that the agent has applied
// and reported every Bundle since it last connected.
func (e *testEnv) awaitHeartbeats(spoke string, count int) {
	e.Helper()
	last, seen := e.lease(spoke).ResourceVersion, 0
	e.Eventually(spoke+" sends heartbeats", func() error {
		if now := e.lease(spoke).ResourceVersion; now != last {
			last, seen = now, seen+1
		}
		if seen < count {
			return fmt.Errorf("%d of %d heartbeats", seen, count)
		}
		return nil
	})
}

// stop stops a program, until it is started again or the test ends.
func (e *testEnv) stop(p *fleet.Program) {
	e.Helper()
	e.Cleanup(func() { e.Must(p.Revive(e.ctx)) })
	e.Must(p.Stop())
}

func (e *testEnv) restart(p *fleet.Program) {
	e.Helper()
	e.stop(p)
	e.Must(p.Start(e.ctx))
}

// recordWrites starts to record Flotilla's writes on every cluster. The function that it returns lists the writes so far.
func (e *testEnv) recordWrites() func() audit.Requests {
	e.Helper()
	users := []string{fleet.HubUser, fleet.AgentUser}
	for _, spoke := range e.fleet.Spokes {
		users = append(users, spoke.UserAtHub())
	}
	marks := map[*fleet.Cluster]audit.Mark{}
	for _, c := range e.fleet.Clusters() {
		mark, err := c.Audit.Mark()
		e.Must(err)
		marks[c] = mark
	}
	return func() audit.Requests {
		e.Helper()
		var all audit.Requests
		for c, mark := range marks {
			writes, err := c.Audit.Since(mark)
			e.Must(err)
			all = append(all, writes.By(users...)...)
		}
		return all
	}
}

// inScope picks the writes to the test's namespace, or to the Bundles of those workloads.
func (e *testEnv) inScope(workloads ...workload) func(audit.Request) bool {
	return func(write audit.Request) bool {
		for _, w := range workloads {
			if write.Name == names.Bundle(w.ref()) {
				return true
			}
		}
		return write.Namespace == e.ns
	}
}
