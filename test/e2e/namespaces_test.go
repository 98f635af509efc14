package e2e

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/namespacelabels"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

const onEU2 = "placement: {clusterNames: [eu-2]}"

// ownerLabelsNewNamespaces needs eu-2 to have joined with the labels mesh=on and Pod Security privileged.
func ownerLabelsNewNamespaces(e *testEnv) {
	labelsOf := func(e *testEnv) string {
		labels := get[corev1.Namespace](e, e.spoke(eu2), e.ns).Labels
		return labels["mesh"] + " " + labels["pod-security.kubernetes.io/enforce"]
	}
	e.create("Runner", "w", "image: v1, "+onEU2).awaitReady(shares{eu2: 1})
	chart := e.newNamespace()
	chart.applyManifests("divide: deployment.apps/web, "+onEU2, deployment("web", "v1")).awaitReady(shares{eu2: 1})
	e.Must(check.Equal(labelsOf(e), "on privileged"), check.Equal(labelsOf(chart), "on baseline"))

	// The owner edits the list on the spoke, and makes a mistake.
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: names.AgentNamespace, Name: namespacelabels.ConfigMap}}
	e.patch(e.spoke(eu2), config, "{data: {labels: mesh}}")
	late := e.newNamespace()
	w := late.create("Runner", "w", "image: v1, "+onEU2)
	w.awaitProblem(eu2, v1alpha1.ProblemApplyFailed, namespacelabels.ConfigMap, "key=value")
	e.Must(late.absent(e.spoke(eu2), late.ns, &corev1.Namespace{}))
	e.patch(e.spoke(eu2), config, "{data: {labels: mesh=off}}")
	// An edit saves waiting for the agent's next try.
	w.edit("replicas: 2")
	w.awaitReady(shares{eu2: 2})
	e.Must(check.Equal(labelsOf(late), "off "), check.Equal(labelsOf(e), "on privileged"))
}

func starOpensNoPlatformNamespace(e *testEnv) {
	agent := e.fleet.Spoke(eu2).Agent
	allow := func(namespaces string) { e.Must(agent.Stop(), agent.Start(e.ctx, "--allow-namespaces="+namespaces)) }
	runIn := func(namespace string) workload {
		in := *e
		in.ns = namespace
		in.apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + namespace + "}}")
		w := in.create("Runner", "w", "image: v1, "+onEU2)
		e.Cleanup(w.delete)
		return w
	}
	existing := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "cattle-system"}}
	e.Must(e.spoke(eu2).Create(e.ctx, existing))

	allow("*,cattle-system,gke-jobs")
	running, created, missing := runIn(existing.Name), runIn("gke-jobs"), runIn("openshift-logging")
	running.awaitReady(shares{eu2: 1})
	created.awaitReady(shares{eu2: 1})
	missing.awaitProblem(eu2, v1alpha1.ProblemNamespaceNotAllowed, "doesn't create it", "kubectl create namespace openshift-logging")
	e.Must(e.absent(e.spoke(eu2), "openshift-logging", &corev1.Namespace{}))

	// This is what an upgrade does to a namespace that "*" alone had opened.
	verify := e.expectSamePods(running, created)
	allow("*")
	running.awaitProblem(eu2, v1alpha1.ProblemNamespaceNotAllowed, "kubectl label namespace cattle-system")
	e.awaitHeartbeats(eu2, 1)
	e.patch(e.spoke(eu2), existing, `{metadata: {labels: {flotilla.dev/allow: "true"}}}`)
	running.awaitReady(shares{eu2: 1})
	created.awaitReady(shares{eu2: 1})
	verify()
}
