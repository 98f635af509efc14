package e2e

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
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

func TestOnKindTheHubsOwnClusterJoinsAndLeaves(t *testing.T) {
	s := beginOnKind(t)
	const local = "local"
	podsIn := func(namespace string) []corev1.Pod {
		var pods corev1.PodList
		s.must(s.hub.List(s.ctx, &pods, client.InNamespace(namespace)))
		return pods.Items
	}
	before := podsIn(names.HubNamespace)[0]

	// The workload's namespace is already there, since it is the hub's too.
	s.kubectl("flotilla", "join", local, "--spoke-context", fleet.HubName, "--hub-url", "https://kubernetes.default.svc", "--allow-namespaces", s.ns)
	w := s.create("Runner", "w", "image: app:1, replicas: 2, placement: {clusterNames: [local, us-1]}")
	w.awaitReady(shares{local: 1, us1: 1})
	s.must(equal(len(podsIn(s.ns)), 1))

	s.kubectl("flotilla", "leave", local, "--spoke-context", fleet.HubName)
	w.awaitReady(shares{us1: 2})
	s.must(equal(len(podsIn(s.ns)), 0))
	s.eventually("the agent is gone", func() error { return equal(len(podsIn(names.AgentNamespace)), 0) })

	w.edit("replicas: 1")
	w.awaitReady(shares{us1: 1})
	after := podsIn(names.HubNamespace)[0]
	s.must(errors.Join(equal(after.UID, before.UID), equal(after.Status.ContainerStatuses[0].RestartCount, before.Status.ContainerStatuses[0].RestartCount)))
}
