package e2e

import (
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
)

func (s *story) cluster(name string) *v1alpha1.RemoteCluster {
	s.Helper()
	rc := &v1alpha1.RemoteCluster{}
	s.must(s.hub.Get(s.ctx, client.ObjectKey{Name: name}, rc))
	return rc
}

func (s *story) awaitLive(spokes ...string) {
	s.Helper()
	for _, spoke := range spokes {
		s.eventually(spoke+" is live", func() error {
			return is(s.cluster(spoke).Status.Conditions, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonHeartbeat)
		})
	}
}

func (s *story) awaitSilent(spokes ...string) {
	s.Helper()
	for _, spoke := range spokes {
		s.eventually(spoke+" is silent", func() error {
			return is(s.cluster(spoke).Status.Conditions, v1alpha1.ConditionReady, metav1.ConditionUnknown, v1alpha1.ReasonSilent)
		})
	}
}

// cut breaks spokes' links to the hub, until heal or the end of the test.
func (s *story) cut(spokes ...string) {
	s.Helper()
	s.Cleanup(func() { s.heal(spokes...) })
	for _, spoke := range spokes {
		s.must(s.fleet.Cut(spoke))
	}
}

// heal restores links, and waits until the hub hears from those spokes.
func (s *story) heal(spokes ...string) {
	s.Helper()
	for _, spoke := range spokes {
		s.must(s.fleet.Heal(spoke))
	}
	for _, spoke := range spokes {
		s.awaitBeats(spoke, 1)
	}
	s.awaitLive(spokes...)
}

func (s *story) lease(spoke string) *coordinationv1.Lease {
	s.Helper()
	lease := &coordinationv1.Lease{}
	s.must(s.hub.Get(s.ctx, client.ObjectKey{Namespace: names.ClusterNamespace(spoke), Name: names.Agent}, lease))
	return lease
}

// awaitBeats lets time pass, by a spoke's heartbeat. A beat also shows that its agent has applied
// and reported every Bundle since it last connected.
func (s *story) awaitBeats(spoke string, beats int) {
	s.Helper()
	last, heard := s.lease(spoke).ResourceVersion, 0
	s.eventually(spoke+" has beaten", func() error {
		if now := s.lease(spoke).ResourceVersion; now != last {
			last, heard = now, heard+1
		}
		if heard < beats {
			return fmt.Errorf("%d of %d beats", heard, beats)
		}
		return nil
	})
}

// stop stops a program, until it is started again or the test ends.
func (s *story) stop(p *fleet.Program) {
	s.Helper()
	s.Cleanup(func() { s.must(p.Revive(s.ctx)) })
	s.must(p.Stop())
}

func (s *story) restart(p *fleet.Program) {
	s.Helper()
	s.stop(p)
	s.must(p.Start(s.ctx))
}

// writes starts to note Flotilla's writes on every cluster. The function that it returns lists those so far.
func (s *story) writes() func() audit.Writes {
	s.Helper()
	users := []string{fleet.HubUser, fleet.AgentUser}
	for _, spoke := range s.fleet.Spokes {
		users = append(users, spoke.UserAtHub())
	}
	marks := map[*fleet.Cluster]audit.Mark{}
	for _, c := range s.fleet.Clusters() {
		mark, err := c.Audit.Mark()
		s.must(err)
		marks[c] = mark
	}
	return func() audit.Writes {
		s.Helper()
		var all audit.Writes
		for c, mark := range marks {
			writes, err := c.Audit.Since(mark)
			s.must(err)
			all = append(all, writes.By(users...)...)
		}
		return all
	}
}

// concerns picks the writes to the story's namespace, or to the Bundles of those workloads.
func (s *story) concerns(workloads ...workload) func(audit.Write) bool {
	return func(write audit.Write) bool {
		for _, w := range workloads {
			if write.Name == names.Bundle(w.ref()) {
				return true
			}
		}
		return write.Namespace == s.ns
	}
}
