package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

func TestDisasters(t *testing.T) {
	runScenarios(t, scenarioQueue,
		scenario{"TheHubHangsRefusesAndForgets", hubHangsRefusesAndForgets},
		scenario{"ARestoreReplaysNoRemoval", restoreReplaysNoRemoval},
		scenario{"ASpokeLosesItsCRD", spokeLosesItsCRD},
		scenario{"TheHubLosesItsCRDs", hubLosesItsCRDs},
		scenario{"ARebuiltHubTakesOver", rebuiltHubTakesOver},
		scenario{"UninstallLeavesNothingStuck", uninstallLeavesNothingStuck},
		scenario{"AShortSoakConverges", shortSoak},
		scenario{"CAsRotate", casRotate},
		scenario{"AStandbyFinishesAMove", standbyFinishesAMove},
	)
}

// noFailover keeps a silence from moving anything, however long a busy machine makes it.
const noFailover = "placement: {failover: {enabled: false}}, "

var bothSpokes = shares{eu1: 2, eu2: 2}

// createFixtures applies one object of each kind that gets a finalizer from the hub, and returns the workloads.
func (e *testEnv) createFixtures() []workload {
	e.Helper()
	e.apply(ytsaurus)
	e.apply(`{apiVersion: v1, kind: Secret, metadata: {name: key, labels: {flotilla.dev/propagate: "true"}}, stringData: {KEY: value}}`)
	e.apply(`{kind: ResourceBundleState, metadata: {name: all}, spec: {selector: {matchLabels: {flotilla.dev/name: web}}}}`)
	return []workload{
		e.create("Runner", "web", noFailover+"image: v1, replicas: 4, envFrom: [{secretRef: {name: key}}]"),
		e.create("RemoteExecNodes", "nodes", noFailover+execNodes+", coreImage: v1, instanceCount: 4"),
	}
}

// createReadyFixtures is createFixtures, and waits until the spokes run the hub's Bundles.
func (e *testEnv) createReadyFixtures() []workload {
	e.Helper()
	workloads := e.createFixtures()
	for _, w := range workloads {
		w.awaitTakeover(bothSpokes)
	}
	return workloads
}

func hubHangsRefusesAndForgets(e *testEnv) {
	workloads, hub, agent := e.createReadyFixtures(), e.fleet.Hub, e.fleet.Spoke(eu1).Agent
	verify := e.expectSamePods(workloads...)
	restartAndFail := func(symptom string) {
		e.Helper()
		e.Must(agent.Stop())
		log := e.logOf(agent)
		e.Must(agent.Start(e.ctx))
		e.Eventually("the agent misses the hub", func() error { return check.Contains(log(), "pods are left running", symptom) })
		verify()
	}

	e.Must(hub.PauseAPIServer(e.ctx))
	restartAndFail("reading RemoteCluster")
	e.Must(hub.ResumeAPIServer())
	hub.StopAPIServer()
	restartAndFail("reading RemoteCluster")
	e.Must(hub.StartAPIServer(e.ctx))

	e.Must(hub.Controller.Stop())
	e.Must(e.hub.DeleteAllOf(e.ctx, &v1alpha1.Bundle{}, client.InNamespace(names.ClusterNamespace(eu1))))
	e.awaitOrphans(eu1, "nodes", "web")
	e.restart(agent)
	e.awaitHeartbeats(eu1, 2)
	verify()

	e.Must(hub.Controller.Start(e.ctx))
	e.createReadyFixtures()
	verify()
	workloads[0].delete()
	e.Must(check.Equal(workloads[0].podUIDs(), nil))
}

func standbyFinishesAMove(e *testEnv) {
	hub, gate := e.fleet.Hub, e.fleet.Spoke(eu2).Gate
	const elect = "--leader-elect=true"
	e.Must(hub.Controller.Stop(), hub.Controller.Start(e.ctx, elect))
	moved, bystander := e.create("Runner", "moved", "image: v1, replicas: 3, "+onEU1), e.create("Runner", "bystander", "image: v1, replicas: 4")
	moved.awaitReady(shares{eu1: 3})
	bystander.awaitReady(bothSpokes)
	verify := e.expectSamePods(bystander)
	standby, err := hub.NewReplica()
	e.Must(err)
	e.Must(standby.Start(e.ctx, elect))

	e.Must(gate.Hold(e.ctx, e.ns))
	moved.edit("placement: {clusterNames: [eu-2]}")
	e.Eventually("the replacements start", func() error { return check.Equal(len(moved.pods(eu2)), 3) })
	e.Must(check.Equal(len(moved.pods(eu1)), 3))
	replacements := moved.requirePods()
	hub.Controller.Kill()
	e.Must(gate.Open(e.ctx, e.ns))

	// The standby waits out the dead leader's lease.
	moved.awaitReady(shares{eu2: 3})
	e.Must(check.Equal(len(moved.pods(eu1)), 0))
	for uid, name := range moved.requirePods() {
		e.Must(check.Equal(replacements[uid], name))
	}
	verify()
	e.Must(standby.Stop(), hub.Controller.Start(e.ctx))
}

// setAdopt makes the hub write a new generation of eu-1's Bundle, which changes no pod.
func (w workload) setAdopt(adopt bool) {
	w.env.Helper()
	w.annotate(v1alpha1.AnnotationAdopt, fmt.Sprint(adopt))
	w.env.Eventually("the hub has updated the Bundle", func() error { return check.Equal(w.bundle(eu1).Spec.Adopt, adopt) })
}

func restoreReplaysNoRemoval(e *testEnv) {
	const spec = "image: v1, replicas: 2, " + onEU1
	workloads, back := e.createReadyFixtures(), e.create("Runner", "back", spec)
	back.awaitReady(shares{eu1: 2})
	e.cut(eu1)
	back.delete()
	e.Must(check.Equal(back.bundle(eu1).Spec.Remove, true))
	snapshot, err := e.fleet.Hub.Snapshot(e.ctx)
	e.Must(err)

	e.heal(eu1)
	e.Eventually("the removal is carried out", func() error { return check.Equal(back.podUIDs(), nil) })
	e.create("Runner", "back", spec).awaitReady(shares{eu1: 2})
	late := e.create("Runner", "late", spec)
	late.awaitReady(shares{eu1: 2})
	// These Bundles are now newer on the spokes than in the backup, with the same share.
	for _, w := range workloads {
		w.setAdopt(true)
		w.awaitTakeover(bothSpokes)
	}
	overtaken := workloads[1]
	workloads = append(workloads, back)
	verify, checkLate := e.expectSamePods(workloads...), e.expectSamePods(late)

	appliedGeneration := overtaken.bundle(eu1).Generation
	e.cut(eu1)
	e.Must(e.fleet.Hub.Restore(e.ctx, snapshot))
	overtaken.setAdopt(true)
	overtaken.setAdopt(false)
	e.Must(check.Equal(overtaken.bundle(eu1).Generation > appliedGeneration, true), check.Equal(overtaken.bundle(eu1).Spec.Supersedes, ""))
	e.heal(eu1, eu2)
	e.awaitOrphans(eu1, "back", "late")
	e.createReadyFixtures()
	e.Must(check.Equal(overtaken.bundle(eu1).Spec.Supersedes != "", true))
	e.Eventually("the orphans' pods are reported", func() error {
		var pods int64
		for _, orphans := range e.cluster(eu1).Status.OrphanRequests {
			if orphans.Namespace == e.ns {
				pods = orphans.Requests.Pods
			}
		}
		return check.Equal(pods, int64(len(back.pods(eu1))+len(late.pods(eu1))))
	})
	e.Must(check.Contains(e.plugin("orphans"), "runner/back", "runner/late", e.ns, eu1))
	checkLate()

	e.plugin("orphans", "--workload", "runner/late", "--delete")
	e.Must(check.Equal(late.podUIDs(), nil))
	e.create("Runner", "back", spec).awaitTakeover(shares{eu1: 2})
	e.awaitOrphans(eu1)
	verify()
}

func spokeLosesItsCRD(e *testEnv) {
	verify := e.expectSamePods(e.createReadyFixtures()...)
	e.kubectl("delete", "crd", "appliedbundles.flotilla.dev", "--context", eu1)
	e.awaitSilent(eu1)
	verify()
	e.rejoin(eu1)
	e.createReadyFixtures()
	verify()
}

func (e *testEnv) flotillaCRDs() (found []string) {
	e.Helper()
	var list apiextensionsv1.CustomResourceDefinitionList
	e.Must(e.hub.List(e.ctx, &list))
	for i := range list.Items {
		if list.Items[i].Spec.Group == v1alpha1.GroupVersion.Group {
			found = append(found, list.Items[i].Name)
		}
	}
	return found
}

// reinstall installs the hub again, and starts its controller with the new ServiceAccount.
func (e *testEnv) reinstall() {
	e.Helper()
	e.fleet.Hub.Controller.Kill()
	e.plugin("install", "--wait=false")
	e.Must(e.fleet.Hub.Controller.Revive(e.ctx))
}

func hubLosesItsCRDs(e *testEnv) {
	// The RemoteClusters go one by one, so the last may get more replicas first.
	verify := e.expectPodsSurvive(e.createReadyFixtures()...)
	e.kubectl(append([]string{"delete", "crd", "--timeout=" + waitTimeout.String()}, e.flotillaCRDs()...)...)
	verify()

	e.reinstall()
	e.rejoin(eu1, eu2)
	e.awaitOrphans(eu1, "nodes", "web")
	verify()
	e.createReadyFixtures()
}

func rebuiltHubTakesOver(e *testEnv) {
	forgotten := e.create("Runner", "forgotten", "image: v1, "+onEU1)
	forgotten.awaitReady(shares{eu1: 1})
	restarted := e.createReadyFixtures()
	// The manifests lack this restart.
	e.kubectl("flotilla", "rollout", "restart", "runner/web")
	restarted[0].awaitReady(bothSpokes)
	verify := e.expectSamePods(append(restarted, forgotten)...)

	e.Must(e.fleet.Hub.Rebuild(e.ctx))
	e.Must(e.hub.Create(e.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.ns}}))
	for _, name := range e.fleet.SpokeNames() {
		e.apply(fmt.Sprintf("{kind: RemoteCluster, metadata: {name: %s}}", name))
	}
	workloads := e.createFixtures()
	// For a while, eu-1 is the only cluster that could run anything.
	e.rejoin(eu1)
	for _, w := range workloads {
		w.await("knows what eu-1 runs", func(status *v1alpha1.FleetStatus) error {
			return check.Equal(rowOf(status, eu1).ReadyReplicas >= 2, true)
		})
	}
	e.awaitHeartbeats(eu1, 1)
	verify()
	e.rejoin(eu2)
	e.createReadyFixtures()
	e.awaitOrphans(eu1, "forgotten")
	e.awaitOrphans(eu2)
	verify()
}

func uninstallLeavesNothingStuck(e *testEnv) {
	verify := e.expectSamePods(e.createReadyFixtures()...)
	e.Must(check.Contains(e.plugin("uninstall"), "The hub is removed", "eu-1, eu-2"))
	left := strings.Fields(e.kubectl("get", "-o", "name", "crd,namespace,clusterrole,clusterrolebinding,controllerrevision,"+
		"validatingadmissionpolicy,validatingadmissionpolicybinding"))
	e.Must(check.Equal(slices.DeleteFunc(left, func(name string) bool {
		return !strings.Contains(name, "flotilla") && !strings.HasPrefix(name, "controllerrevision")
	}), nil))
	e.Must(check.Contains(e.plugin("uninstall"), "The hub is removed"))

	e.fleet.Spoke(eu2).Agent.Kill()
	e.plugin("uninstall", "--agent", "--context", eu2)
	e.Must(e.noAgentOn(eu2))
	verify()

	e.reinstall()
	e.rejoin(eu1, eu2)
	e.createReadyFixtures()
	verify()
}

// noAgentOn is nil if a cluster has nothing left of an agent's installation.
func (e *testEnv) noAgentOn(context string) error {
	return check.Equal(e.kubectl("get", "--context", context, "--ignore-not-found", "-o", "name",
		"namespace/"+names.AgentNamespace, "clusterrole/"+names.Agent, "clusterrolebinding/"+names.Agent, "crd/appliedbundles.flotilla.dev"), "")
}
