package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/names"
)

func TestDisasters(t *testing.T) {
	t.Parallel()
	runChapters(t,
		chapter{"TheHubHangsRefusesAndForgets", hubHangsRefusesAndForgets},
		chapter{"ARestoreReplaysNoRemoval", restoreReplaysNoRemoval},
		chapter{"ASpokeLosesItsCRD", spokeLosesItsCRD},
		chapter{"TheHubLosesItsCRDs", hubLosesItsCRDs},
		chapter{"ARebuiltHubTakesOver", rebuiltHubTakesOver},
		chapter{"UninstallLeavesNothingStuck", uninstallLeavesNothingStuck},
		chapter{"AShortSoakConverges", shortSoak},
		chapter{"AStandbyFinishesAMove", standbyFinishesAMove},
	)
}

// noFailover keeps a silence from moving anything, however long a busy machine makes it.
const noFailover = "placement: {failover: {enabled: false}}, "

var bothSpokes = shares{eu1: 2, eu2: 2}

// estate applies one of all that the hub holds a finalizer on, and returns the workloads.
func (s *story) estate() []workload {
	s.Helper()
	s.apply(ytsaurus)
	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: key, labels: {flotilla.dev/propagate: "true"}}, stringData: {KEY: value}}`)
	s.apply(`{kind: ResourceBundleState, metadata: {name: all}, spec: {selector: {matchLabels: {flotilla.dev/name: web}}}}`)
	return []workload{
		s.create("Runner", "web", noFailover+"image: v1, replicas: 4, envFrom: [{secretRef: {name: key}}]"),
		s.create("RemoteExecNodes", "nodes", noFailover+execNodes+", coreImage: v1, instanceCount: 4"),
	}
}

// settledEstate also waits until the hub's orders run.
func (s *story) settledEstate() []workload {
	s.Helper()
	workloads := s.estate()
	for _, w := range workloads {
		w.awaitTakeover(bothSpokes)
	}
	return workloads
}

func hubHangsRefusesAndForgets(s *story) {
	workloads, hub, agent := s.settledEstate(), s.fleet.Hub, s.fleet.Spoke(eu1).Agent
	check := s.undisturbed(workloads...)
	restartAndFail := func(symptom string) {
		s.Helper()
		s.must(agent.Stop())
		log := s.logOf(agent)
		s.must(agent.Start(s.ctx))
		s.eventually("the agent misses the hub", func() error { return contains(log(), "pods are left running", symptom) })
		check()
	}

	s.must(hub.PauseAPIServer(s.ctx))
	restartAndFail("reading RemoteCluster")
	s.must(hub.ResumeAPIServer())
	hub.StopAPIServer()
	restartAndFail("reading RemoteCluster")
	s.must(hub.StartAPIServer(s.ctx))

	s.must(hub.Controller.Stop())
	s.must(s.hub.DeleteAllOf(s.ctx, &v1alpha1.Bundle{}, client.InNamespace(names.ClusterNamespace(eu1))))
	s.awaitOrphans(eu1, "nodes", "web")
	s.restart(agent)
	s.awaitBeats(eu1, 2)
	check()

	s.must(hub.Controller.Start(s.ctx))
	s.settledEstate()
	check()
	workloads[0].delete()
	s.must(equal(workloads[0].podUIDs(), nil))
}

func standbyFinishesAMove(s *story) {
	hub, gate := s.fleet.Hub, s.fleet.Spoke(eu2).Gate
	const elect = "--leader-elect=true"
	s.must(errors.Join(hub.Controller.Stop(), hub.Controller.Start(s.ctx, elect)))
	moved, bystander := s.create("Runner", "moved", "image: v1, replicas: 3, "+onEU1), s.create("Runner", "bystander", "image: v1, replicas: 4")
	moved.awaitReady(shares{eu1: 3})
	bystander.awaitReady(bothSpokes)
	check := s.undisturbed(bystander)
	standby, err := hub.NewReplica()
	s.must(err)
	s.must(standby.Start(s.ctx, elect))

	s.must(gate.Hold(s.ctx, s.ns))
	moved.edit("placement: {clusterNames: [eu-2]}")
	s.eventually("the replacements start", func() error { return equal(len(moved.pods(eu2)), 3) })
	s.must(equal(len(moved.pods(eu1)), 3))
	replacements := moved.podUIDs()
	hub.Controller.Kill()
	s.must(gate.Open(s.ctx, s.ns))

	// The standby waits out the dead leader's lease.
	moved.awaitReady(shares{eu2: 3})
	s.must(equal(len(moved.pods(eu1)), 0))
	for uid, name := range moved.podUIDs() {
		s.must(equal(replacements[uid], name))
	}
	check()
	s.must(errors.Join(standby.Stop(), hub.Controller.Start(s.ctx)))
}

// reorder has the hub give eu-1 an order that changes no pod.
func (w workload) reorder(adopt bool) {
	w.s.Helper()
	w.annotate(v1alpha1.AnnotationAdopt, fmt.Sprint(adopt))
	w.s.eventually("the hub has given the order", func() error { return equal(w.bundle(eu1).Spec.Adopt, adopt) })
}

func restoreReplaysNoRemoval(s *story) {
	const spec = "image: v1, replicas: 2, " + onEU1
	workloads, back := s.settledEstate(), s.create("Runner", "back", spec)
	back.awaitReady(shares{eu1: 2})
	s.cut(eu1)
	back.delete()
	s.must(equal(back.bundle(eu1).Spec.Remove, true))
	snapshot, err := s.fleet.Hub.Snapshot(s.ctx)
	s.must(err)

	s.heal(eu1)
	s.eventually("the removal is carried out", func() error { return equal(back.podUIDs(), nil) })
	s.create("Runner", "back", spec).awaitReady(shares{eu1: 2})
	late := s.create("Runner", "late", spec)
	late.awaitReady(shares{eu1: 2})
	// These Bundles are now newer on the spokes than in the backup, with the same share.
	for _, w := range workloads {
		w.reorder(true)
		w.awaitTakeover(bothSpokes)
	}
	overtaken := workloads[1]
	workloads = append(workloads, back)
	check, checkLate := s.undisturbed(workloads...), s.undisturbed(late)

	held := overtaken.bundle(eu1).Generation
	s.cut(eu1)
	s.must(s.fleet.Hub.Restore(s.ctx, snapshot))
	overtaken.reorder(true)
	overtaken.reorder(false)
	s.must(errors.Join(equal(overtaken.bundle(eu1).Generation > held, true), equal(overtaken.bundle(eu1).Spec.Supersedes, "")))
	s.heal(eu1, eu2)
	s.awaitOrphans(eu1, "back", "late")
	s.settledEstate()
	s.must(equal(overtaken.bundle(eu1).Spec.Supersedes != "", true))
	s.must(contains(s.plugin("orphans"), "runner/back", "runner/late", s.ns, eu1))
	checkLate()

	s.plugin("orphans", "--workload", "runner/late", "--delete")
	s.must(equal(late.podUIDs(), nil))
	s.create("Runner", "back", spec).awaitTakeover(shares{eu1: 2})
	s.awaitOrphans(eu1)
	check()
}

func spokeLosesItsCRD(s *story) {
	check := s.undisturbed(s.settledEstate()...)
	s.kubectl("delete", "crd", "appliedbundles.flotilla.dev", "--context", eu1)
	s.awaitSilent(eu1)
	check()
	s.rejoin(eu1)
	s.settledEstate()
	check()
}

func (s *story) flotillaCRDs() (found []string) {
	s.Helper()
	var list apiextensionsv1.CustomResourceDefinitionList
	s.must(s.hub.List(s.ctx, &list))
	for i := range list.Items {
		if list.Items[i].Spec.Group == v1alpha1.GroupVersion.Group {
			found = append(found, list.Items[i].Name)
		}
	}
	return found
}

// reinstall installs the hub again, and starts its controller with the new ServiceAccount.
func (s *story) reinstall() {
	s.Helper()
	s.fleet.Hub.Controller.Kill()
	s.plugin("install", "--wait=false")
	s.must(s.fleet.Hub.Controller.Revive(s.ctx))
}

func hubLosesItsCRDs(s *story) {
	// The RemoteClusters go one by one, so the last may get more replicas first.
	check := s.survivors(s.settledEstate()...)
	s.kubectl(append([]string{"delete", "crd", "--timeout=" + patience.String()}, s.flotillaCRDs()...)...)
	check()

	s.reinstall()
	s.rejoin(eu1, eu2)
	s.awaitOrphans(eu1, "nodes", "web")
	check()
	s.settledEstate()
}

func rebuiltHubTakesOver(s *story) {
	forgotten := s.create("Runner", "forgotten", "image: v1, "+onEU1)
	forgotten.awaitReady(shares{eu1: 1})
	check := s.undisturbed(append(s.settledEstate(), forgotten)...)

	s.must(s.fleet.Hub.Rebuild(s.ctx))
	s.must(s.hub.Create(s.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.ns}}))
	for _, name := range s.fleet.SpokeNames() {
		s.apply(fmt.Sprintf("{kind: RemoteCluster, metadata: {name: %s}}", name))
	}
	workloads := s.estate()
	// For a while, eu-1 is the only cluster that could run anything.
	s.rejoin(eu1)
	for _, w := range workloads {
		w.await("hears what eu-1 runs", func(status *v1alpha1.FleetStatus) error { return equal(rowOf(status, eu1).ReadyReplicas >= 2, true) })
	}
	s.awaitBeats(eu1, 1)
	check()
	s.rejoin(eu2)
	s.settledEstate()
	s.awaitOrphans(eu1, "forgotten")
	s.awaitOrphans(eu2)
	check()
}

func uninstallLeavesNothingStuck(s *story) {
	check := s.undisturbed(s.settledEstate()...)
	s.must(contains(s.plugin("uninstall"), "The hub is removed", "eu-1, eu-2"))
	left := strings.Fields(s.kubectl("get", "-o", "name", "crd,namespace,clusterrole,clusterrolebinding,controllerrevision,"+
		"validatingadmissionpolicy,validatingadmissionpolicybinding"))
	s.must(equal(slices.DeleteFunc(left, func(name string) bool {
		return !strings.Contains(name, "flotilla") && !strings.HasPrefix(name, "controllerrevision")
	}), nil))
	s.must(contains(s.plugin("uninstall"), "The hub is removed"))

	s.fleet.Spoke(eu2).Agent.Kill()
	s.plugin("uninstall", "--agent", "--context", eu2)
	s.must(s.noAgentOn(eu2))
	check()

	s.reinstall()
	s.rejoin(eu1, eu2)
	s.settledEstate()
	check()
}

// noAgentOn is nil if a cluster has nothing left of an agent's installation.
func (s *story) noAgentOn(context string) error {
	return equal(s.kubectl("get", "--context", context, "--ignore-not-found", "-o", "name",
		"namespace/"+names.AgentNamespace, "clusterrole/"+names.Agent, "clusterrolebinding/"+names.Agent, "crd/appliedbundles.flotilla.dev"), "")
}
