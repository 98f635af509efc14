package e2e

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

func TestOnKindAPausedSpokesReplicasFailOverAndReturn(t *testing.T) {
	needsKind(t)
	e := newSerialEnv(t)
	w := e.create("Runner", "w", "image: app:1, replicas: 2, placement: {clusterNames: [eu-1, eu-2], failover: {afterSeconds: 1}}")
	both := shares{eu1: 1, eu2: 1}
	w.awaitReady(both)
	frozen := w.pods(eu1)[0]

	node := e.fleet.Spoke(eu1).Node
	e.Cleanup(func() {
		e.Must(node.Resume(e.ctx))
		e.awaitLive(eu1)
	})
	e.Must(node.Pause(e.ctx))
	w.await("has failed over", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(check.Equal(rowOf(status, eu1).State, v1alpha1.ShareSilent), check.Equal(rowOf(status, eu2).ReadyReplicas, 2), check.Equal(status.ReadyReplicas, 2))
	})

	e.Must(node.Resume(e.ctx))
	w.awaitReady(both)
	e.Eventually("the surplus is gone", func() error { return check.Equal(len(w.podUIDs()), 2) })
	e.Must(check.Equal(w.pods(eu1)[0].UID, frozen.UID))
}

func TestOnKindTheHubsOwnClusterJoinsAndLeaves(t *testing.T) {
	needsKind(t)
	e := newSerialEnv(t)
	const local = "local"
	podsIn := func(namespace string) []corev1.Pod {
		var pods corev1.PodList
		e.Must(e.hub.List(e.ctx, &pods, client.InNamespace(namespace)))
		return pods.Items
	}
	before := podsIn(names.HubNamespace)[0]

	// The workload's namespace is already there, since it is the hub's too.
	e.kubectl("flotilla", "join", local, "--spoke-context", fleet.HubName, "--hub-url", "https://kubernetes.default.svc", "--allow-namespaces", e.ns)
	w := e.create("Runner", "w", "image: app:1, replicas: 2, placement: {clusterNames: [local, us-1]}")
	w.awaitReady(shares{local: 1, us1: 1})
	e.Must(check.Equal(len(podsIn(e.ns)), 1))

	e.kubectl("flotilla", "leave", local, "--spoke-context", fleet.HubName)
	w.awaitReady(shares{us1: 2})
	e.Must(check.Equal(len(podsIn(e.ns)), 0))
	e.Eventually("the agent is gone", func() error { return check.Equal(len(podsIn(names.AgentNamespace)), 0) })

	w.edit("replicas: 1")
	w.awaitReady(shares{us1: 1})
	after := podsIn(names.HubNamespace)[0]
	e.Must(check.Equal(after.UID, before.UID), check.Equal(after.Status.ContainerStatuses[0].RestartCount, before.Status.ContainerStatuses[0].RestartCount))
}
