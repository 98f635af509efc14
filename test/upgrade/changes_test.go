package upgrade

import (
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// changeEveryKind takes the workloads of applyEveryKind through the rest of their life.
func (e *testEnv) changeEveryKind(namespace string) {
	before := e.frozen[namespace]
	delete(e.frozen, namespace)

	e.applyEveryKind(namespace, "v1", 6)
	e.awaitEveryKind(namespace, 6)
	scaled := e.snapshot(namespace)
	maps.DeleteFunc(scaled.Pods, func(pod, _ string) bool { return before.Pods[pod] == "" })
	e.Must(check.Equal(scaled.Pods, before.Pods), check.Equal(scaled.Revisions, before.Revisions))

	e.applyEveryKind(namespace, "v2", 3)
	e.awaitEveryKind(namespace, 3)
	for _, spoke := range e.fleet.SpokeNames() {
		e.Eventually(spoke+" runs only the new images", func() error {
			var tags []string
			for _, pod := range e.pods(spoke, namespace) {
				_, tag, _ := strings.Cut(pod.Spec.Containers[0].Image, ":")
				tags = append(tags, tag)
			}
			return check.Equal(tags, []string{"v2", "v2", "v2", "v2"})
		})
		e.Eventually(spoke+" has only the new Secret", func() error {
			var tokens []string
			for _, secret := range e.secrets(spoke, namespace) {
				tokens = append(tokens, string(secret.Data["TOKEN"]))
			}
			return check.Equal(tokens, []string{"for-v2"})
		})
	}

	e.checkDriftIsRepaired(namespace)

	e.remove(append(everyKind(namespace), workload{"ResourceBundleState", namespace, "runners"})...)
	e.Eventually("nothing is left of "+namespace, func() error { return check.Equal(e.snapshot(namespace), snapshot{}) })
	e.checkFrozen()
}

// restartEveryKind checks that no earlier pod is left once the workloads are ready again.
func (e *testEnv) restartEveryKind(namespace string) {
	before := e.podUIDs(namespace)
	e.newPlugin("rollout", "restart", "--all", "-n", namespace)
	e.awaitEveryKind(namespace, 3)
	after := e.podUIDs(namespace)
	e.Must(check.Equal(len(after), len(before)))
	for pod, uid := range after {
		if before[pod] == uid {
			e.Fatalf("%s wasn't restarted", pod)
		}
	}
}

// checkDriftIsRepaired scales each applied object that scales, and deletes each of the others.
func (e *testEnv) checkDriftIsRepaired(namespace string) {
	e.Helper()
	replicasByObject := func() map[string]int64 {
		counts := map[string]int64{}
		for _, spoke := range e.fleet.SpokeNames() {
			for _, obj := range e.appliedObjects(spoke, namespace) {
				counts[spoke+" "+obj.GetKind()+" "+obj.GetName()], _, _ = unstructured.NestedInt64(obj.Object, "spec", "replicas")
			}
		}
		return counts
	}
	want := replicasByObject()
	for _, spoke := range e.fleet.SpokeNames() {
		c := e.fleet.Spoke(spoke).Client
		for _, obj := range e.appliedObjects(spoke, namespace) {
			if replicas, scales, _ := unstructured.NestedInt64(obj.Object, "spec", "replicas"); scales {
				e.Must(c.Patch(e.ctx, &obj, mergePatch(`{"spec": {"replicas": %d}}`, replicas+1)))
			} else {
				e.Must(c.Delete(e.ctx, &obj))
			}
		}
	}
	e.Eventually("the drift is repaired", func() error { return check.Equal(replicasByObject(), want) })
}

// orphanAndAdoptEveryKind makes the new hub work without the old one's Bundles and revisions, as after a
// rebuild. An upgrade alone renders nothing again, so it would hide a change in what is rendered.
func (e *testEnv) orphanAndAdoptEveryKind() {
	before := e.frozen[steadyNamespace]
	delete(e.frozen, steadyNamespace)
	e.orphan(everyKind(steadyNamespace)...)
	e.awaitOrphans(append(everyKind(steadyNamespace), orphaned)...)
	e.applyEveryKind(steadyNamespace, "v1", 3)
	e.awaitSteady()
	after := e.snapshot(steadyNamespace)
	e.Must(check.Equal(after.Pods, before.Pods), check.Equal(after.Revisions, before.Revisions))
}

var chart = workload{v1alpha1.ManifestWorkloadKind, manifestsNamespace, "chart"}

const chartManifest = `
kind: ManifestWorkload
metadata: {name: chart}
spec:
  replicas: 3
  divide: deployment.apps/app
  objects:
    serviceaccount/app: {apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}
    deployment.apps/app:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: app}
      spec:
        selector: {matchLabels: {app: app}}
        template:
          metadata: {labels: {app: app}}
          spec: {serviceAccountName: app, containers: [{name: app, image: example.com/app:v1}]}
`

// placeManifestWorkload runs while only eu-1 is upgraded. eu-2 has the old agent, and edge has the new
// code with the old CRD and rights.
func (e *testEnv) placeManifestWorkload() {
	type support struct {
		Protocol int32
		Features []v1alpha1.Feature
	}
	for spoke, want := range map[string]support{eu1: {v1alpha1.Protocol, []v1alpha1.Feature{v1alpha1.FeatureManifests, v1alpha1.FeatureUsage}}, eu2: {}, edge: {Protocol: 1}} {
		e.Eventually(spoke+" reports what it supports", func() error {
			status := e.remoteCluster(spoke).Status
			return check.Equal(support{status.Protocol, status.Features}, want)
		})
	}
	// docs/operations.md gives this command.
	out, err := e.fleet.Kubectl(e.ctx, "", "get", "remoteclusters", "-o", "custom-columns=NAME:.metadata.name,PROTOCOL:.status.protocol,FEATURES:.status.features")
	e.Must(err, check.ContainsWords(out, "edge 1 <none>", "[Manifests Usage]", "eu-2 <none> <none>"))

	_, err = e.fleet.Kubectl(e.ctx, "", "flotilla", "pods", "podspecworkload/web", "-n", steadyNamespace)
	e.Must(check.ContainsWords(fmt.Sprint(err), "AgentTooOld: The agent of eu-2", "NotEnabled: edge", "The same goes for eu-1"))

	e.applyAtHub(manifestsNamespace, chartManifest)
	status := e.awaitReady(chart, shares{eu1: 3})
	why := fmt.Sprintf("No new replicas go to %s, %s: Flotilla on the spoke is too old for this workload (to upgrade it: kubectl flotilla join --manifests)", edge, eu2)
	var bundles v1alpha1.BundleList
	e.Must(
		hasCondition(status.Conditions, v1alpha1.ConditionPlaced, v1alpha1.ReasonPlaced, why),
		check.ContainsWords(e.newPlugin("status", "manifestworkload/chart", "-n", manifestsNamespace), why),
		check.Equal(len(e.pods(eu1, manifestsNamespace)), 3),
		e.hub.List(e.ctx, &bundles, client.MatchingLabels{v1alpha1.LabelNamespace: manifestsNamespace}))
	e.Must(check.Equal(len(bundles.Items), 1))
}
