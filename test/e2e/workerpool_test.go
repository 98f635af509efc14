package e2e

import (
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/spoke/inventory"
)

const substrateCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: workerpools.ate.dev}, spec: {
  group: ate.dev, scope: Namespaced, names: {plural: workerpools, kind: WorkerPool},
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

// playSubstrate waits for the native pool to have that image, and makes its Deployment as substrate's controller would.
func (s *story) playSubstrate(spoke, image string) *unstructured.Unstructured {
	s.Helper()
	pool := &unstructured.Unstructured{}
	pool.SetGroupVersionKind(inventory.NativeWorkerPool)
	s.eventually("the native pool has "+image, func() error {
		err := s.spoke(spoke).Get(s.ctx, s.key("w"), pool)
		has, _, _ := unstructured.NestedString(pool.Object, "spec", "ateomImage")
		return errors.Join(err, equal(has, image))
	})
	replicas, _ := inventory.Replicas(pool)
	s.applyOn(spoke, fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment,
  metadata: {name: w-deployment, ownerReferences: [{apiVersion: ate.dev/v1alpha1, kind: WorkerPool, name: w, uid: %s, controller: true}]},
  spec: {replicas: %d, selector: {matchLabels: {ate.dev/worker-pool: w}},
    template: {metadata: {labels: {ate.dev/worker-pool: w}}, spec: {containers: [{name: ateom, image: %s}]}}}}`, pool.GetUID(), replicas, image))
	return pool
}

// It runs alone, because it changes what every new WorkerPool on us-1 becomes.
func TestWorkerPoolIsNativeWhereSubstrateIsInstalled(t *testing.T) {
	s := begin(t)
	const both = "replicas: 4, rollout: {maxConcurrent: 2}, placement: {clusterNames: [eu-1, us-1]}"
	early := s.create("WorkerPool", "early", "ateomImage: v1, "+both)
	early.awaitReady(shares{eu1: 2, us1: 2})
	pods := early.podUIDs()

	serves := func(native bool) {
		s.eventually("the hub knows what us-1 serves", func() error { return equal(s.cluster(us1).Status.NativeWorkerPools, native) })
		s.heal(us1)
	}
	s.applyOn(us1, substrateCRD)
	s.Cleanup(func() {
		s.must(s.spoke(us1).Delete(s.ctx, &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "workerpools.ate.dev"}}))
		serves(false)
	})
	serves(true)

	s.apply("{kind: WorkerPool, metadata: {name: w, labels: {workload: agents}}, spec: {ateomImage: v1, " + both + "}}")
	w := s.workload("WorkerPool", "w")
	pool := s.playSubstrate(us1, "v1")
	status := w.awaitReady(shares{eu1: 2, us1: 2})
	s.must(errors.Join(equal(rowOf(status, us1).Form, v1alpha1.FormNative), equal(rowOf(status, eu1).Form, v1alpha1.FormDeployment),
		equal(pool.GetLabels()["workload"], "agents"), equal(w.kindsOn(us1), nil)))

	// Ready pods don't count as updated until substrate has caught up.
	w.edit("ateomImage: v2")
	s.eventually("us-1 has answered", func() error {
		b := w.bundle(us1)
		return errors.Join(equal(b.Spec.Revision != status.Revision, true), equal(b.Status.ObservedGeneration, b.Generation))
	})
	state := w.bundle(us1).Status
	s.must(errors.Join(equal(state.Ready, false), equal([]int32{state.ReadyReplicas, state.UpdatedReplicas}, []int32{2, 0})))
	s.playSubstrate(us1, "v2")
	w.awaitReady(shares{eu1: 2, us1: 2})

	s.must(errors.Join(equal(rowOf(early.awaitReady(shares{eu1: 2, us1: 2}), us1).Form, v1alpha1.FormDeployment), equal(early.podUIDs(), pods)))

	// The garbage collector takes half a minute to learn of a new kind, so the test does its job too.
	s.must(s.hub.Delete(s.ctx, w.object()))
	s.eventually("the native pool is gone", func() error { return s.absent(s.spoke(us1), "w", pool) })
	s.must(client.IgnoreNotFound(s.spoke(us1).Delete(s.ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "w-deployment"}})))
	s.eventually("the workload is gone", func() error { return s.absent(s.hub, "w", w.object()) })
}
