package e2e

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// labelNode sets a label on the spoke's first node until the test ends.
func (e *testEnv) labelNode(spoke, key, value string) {
	e.Helper()
	node := &e.nodes(spoke)[0]
	before := "null"
	if old, had := node.Labels[key]; had {
		before = old
	}
	set := func(to string) { e.patch(e.spoke(spoke), node, fmt.Sprintf("{metadata: {labels: {%s: %s}}}", key, to)) }
	e.Cleanup(func() { set(before) })
	set(value)
}

func TestPodsGoStraightToTheNodesThatTheySelect(t *testing.T) {
	const model, arch = "nvidia.com/gpu.product", "kubernetes.io/arch"
	e := newExclusiveEnv(t, sharedQueue)
	e.labelNode(eu1, model, "A100")
	e.labelNode(eu2, model, "T4")
	e.labelNode(us1, arch, "arm64")
	for _, spoke := range []string{eu1, eu2, us1} {
		e.Cleanup(func() { e.patch(e.hub, e.cluster(spoke), "{spec: {nodeLabelKeys: null}}") })
		e.patch(e.hub, e.cluster(spoke), "{spec: {nodeLabelKeys: ["+model+"]}}")
	}
	e.Eventually("every spoke reports the key", func() error {
		return check.Equal(slices.ContainsFunc([]string{eu1, eu2, us1}, func(spoke string) bool {
			return !slices.Contains(e.cluster(spoke).Status.NodeLabels.Keys, model)
		}), false)
	})

	const spec = "image: v1, replicas: 4, nodeSelector: {" + model + ": A100}, placement: {requireMatchingNodes: true}"
	e.Must(check.Contains(e.kubectlWithInput("{apiVersion: flotilla.dev/v1alpha1, kind: Runner, metadata: {name: gpu}, spec: {"+spec+"}}", "flotilla", "plan"),
		eu2, us1, "it has no node with "+model+"=A100"))
	bundles := record[*v1alpha1.Bundle](e, e.hub, &v1alpha1.BundleList{}, client.MatchingLabels{v1alpha1.LabelNamespace: e.ns})
	gpu := e.create("Runner", "gpu", spec)
	arm := e.create("Runner", "arm", "image: v1, replicas: 2, nodeSelector: {"+arch+": arm64}, placement: {strategy: Capacity}")
	gpu.awaitReady(shares{eu1: 4})
	arm.awaitReady(shares{us1: 2})
	gpu.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionTrue, v1alpha1.ReasonPlaced, "us-1: it has no node with "+model+"=A100")
	ever := map[client.ObjectKey]bool{}
	for _, b := range bundles() {
		ever[client.ObjectKeyFromObject(b)] = true
	}
	e.Must(check.Equal(len(ever), 2))

	// A cordon of the only such node moves nothing.
	pods, node := gpu.requirePods(), &e.nodes(eu1)[0]
	e.Cleanup(func() { e.patch(e.spoke(eu1), node, "{spec: {unschedulable: null}}") })
	e.patch(e.spoke(eu1), node, "{spec: {unschedulable: true}}")
	gpu.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionTrue, v1alpha1.ReasonPlaced, "cordoned or not ready")
	e.Must(check.Equal(gpu.podUIDs(), pods))

	// A new selector is tried on a cluster that has such nodes, and the other replicas follow.
	gpu.edit("nodeSelector: {" + model + ": T4}")
	gpu.awaitReady(shares{eu2: 4})

	// A cluster that gains such a node gets its part.
	e.labelNode(us1, model, "T4")
	gpu.awaitReady(shares{eu2: 2, us1: 2})
}
