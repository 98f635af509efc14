package upgrade

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var nativePool = schema.GroupVersionKind{Group: "ate.dev", Version: "v1alpha1", Kind: "WorkerPool"}

// substrateCRD has the fields of substrate's API of June 2026, the one that release 1 renders.
const substrateCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: workerpools.ate.dev}
spec:
  group: ate.dev
  scope: Namespaced
  names: {plural: workerpools, kind: WorkerPool}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [ateomImage, replicas]
              properties:
                replicas: {type: integer, format: int32}
                ateomImage: {type: string}
                sandboxClass: {type: string, default: gvisor}
                sandboxConfigName: {type: string}
                template: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

// runSubstrate installs the CRD on a spoke, and stands in for substrate's controller until the test ends.
func (e *testEnv) runSubstrate(spoke string) {
	e.Helper()
	t, c := e.T.T, e.fleet.Spoke(spoke).Client
	e.Must(apply(e.ctx, c, "", substrateCRD))
	e.Eventually(spoke+" serves native pools", func() error {
		_, err := list(e.ctx, c, nativePool)
		return err
	})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		wait.UntilWithContext(e.ctx, func(ctx context.Context) {
			if err := syncPools(ctx, c); err != nil && ctx.Err() == nil {
				t.Logf("substrate on %s: %v", spoke, err)
			}
		}, 2*pollInterval)
	})
}

// syncPools gives each pool its Deployment. It also deletes those of pools that have gone, because the
// garbage collector takes half a minute to learn of a new kind.
func syncPools(ctx context.Context, c client.Client) error {
	pools, err := list(ctx, c, nativePool)
	var deployments appsv1.DeploymentList
	if err = errors.Join(err, c.List(ctx, &deployments, client.HasLabels{"ate.dev/worker-pool"})); err != nil {
		return err
	}
	owned := map[string]*appsv1.Deployment{}
	for i, d := range deployments.Items {
		if owner := metav1.GetControllerOf(&d); owner != nil {
			owned[string(owner.UID)] = &deployments.Items[i]
		}
	}
	for _, pool := range pools {
		image, _, _ := unstructured.NestedString(pool.Object, "spec", "ateomImage")
		replicas, _, _ := unstructured.NestedInt64(pool.Object, "spec", "replicas")
		d := owned[string(pool.GetUID())]
		delete(owned, string(pool.GetUID()))
		// The fixtures' only toleration is that of a restart.
		tolerations, _, _ := unstructured.NestedSlice(pool.Object, "spec", "template", "tolerations")
		if d == nil || int64(*d.Spec.Replicas) != replicas || d.Spec.Template.Spec.Containers[0].Image != image || len(d.Spec.Template.Spec.Tolerations) != len(tolerations) {
			encoded, _ := json.Marshal(tolerations)
			requests, _, _ := unstructured.NestedStringMap(pool.Object, "spec", "template", "resources", "requests")
			manifest := fmt.Sprintf(poolDeployment, pool.GetName(), pool.GetUID(), replicas, image, requests["cpu"], requests["memory"], encoded)
			err = errors.Join(err, apply(ctx, c, pool.GetNamespace(), manifest))
		}
	}
	for _, d := range owned {
		err = errors.Join(err, client.IgnoreNotFound(c.Delete(ctx, d)))
	}
	return err
}

const poolDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata:
  name: %[1]s-deployment
  labels: {ate.dev/worker-pool: %[1]s}
  ownerReferences: [{apiVersion: ate.dev/v1alpha1, kind: WorkerPool, name: %[1]s, uid: %[2]q, controller: true}]
spec:
  replicas: %[3]d
  selector: {matchLabels: {ate.dev/worker-pool: %[1]s}}
  template:
    metadata: {labels: {ate.dev/worker-pool: %[1]s}}
    spec: {containers: [{name: ateom, image: %[4]q, resources: {requests: {cpu: %[5]q, memory: %[6]q}}}], tolerations: %[7]s}
`
