package e2e

import (
	"errors"
	"testing"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestOnKindAPausedSpokesReplicasFailOverAndReturn(t *testing.T) {
	s := beginOnKind(t)
	w := s.create("Runner", "w", "image: app:1, replicas: 2, placement: {clusterNames: [eu-1, eu-2], failover: {afterSeconds: 1}}")
	both := shares{eu1: 1, eu2: 1}
	w.awaitReady(both)
	frozen := w.pods(eu1)[0]

	node := s.fleet.Spoke(eu1).Node
	s.Cleanup(func() {
		s.must(node.Resume(s.ctx))
		s.awaitLive(eu1)
	})
	s.must(node.Pause(s.ctx))
	w.await("has failed over", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(equal(rowOf(status, eu1).State, v1alpha1.ShareSilent), equal(rowOf(status, eu2).ReadyReplicas, 2), equal(status.ReadyReplicas, 2))
	})

	s.must(node.Resume(s.ctx))
	w.awaitReady(both)
	s.eventually("the surplus is gone", func() error { return equal(len(w.podUIDs()), 2) })
	s.must(equal(w.pods(eu1)[0].UID, frozen.UID))
}
