package workerpool_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/kinds/workerpool"
	"github.com/flotilla-fleet/flotilla/internal/render"
)

type fields = v1alpha1.WorkerPoolFields

func renderer(native bool) func(fields) (render.Output, error) {
	ctx := kindtest.Context("WorkerPool", "pool")
	ctx.Labels = map[string]string{"tier": "gold"}
	ctx.Cluster.NativeWorkerPools = native
	return func(f fields) (render.Output, error) { return workerpool.Render(f, ctx) }
}

const microVM = `
ateomImage: ateom:1
sandboxClass: microvm
sandboxConfigName: small
runDir: /mnt/ateom
template:
  nodeSelector: {disk: ssd, ate.dev/sandboxClass: gvisor}
  tolerations: [{key: spot, operator: Exists}]
  priorityClassName: high
  resources: {requests: {cpu: 500m}, claims: [{name: gpu}]}`

func TestDeployment(t *testing.T) {
	out := kindtest.Render(t, renderer(false), `ateomImage: ateom:1`)
	kindtest.Equal(t, out.Variant, `form: Deployment`)
	kindtest.Equal(t, kindtest.Object[*appsv1.Deployment](t, out), `
apiVersion: apps/v1
kind: Deployment
metadata: {name: pool-deployment, namespace: team}
spec:
  selector:
    matchLabels: &labels {ate.dev/worker-pool: pool, flotilla.dev/kind: WorkerPool, flotilla.dev/name: pool}
  template:
    metadata: {labels: *labels}
    spec:
      securityContext: {runAsUser: 0, runAsGroup: 0}
      volumes: [{name: run-ateom, hostPath: {path: /var/lib/ateom-gvisor, type: DirectoryOrCreate}}]
      containers:
        - name: ateom
          image: ateom:1
          args: [--pod-uid=$(POD_UID)]
          env: [{name: POD_UID, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.uid}}}]
          securityContext: {privileged: true, runAsUser: 0, runAsGroup: 0}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts: [{name: run-ateom, mountPath: /var/lib/ateom-gvisor}]`)
}

func TestMicroVM(t *testing.T) {
	pod := kindtest.Object[*appsv1.Deployment](t, kindtest.Render(t, renderer(false), microVM)).Spec.Template.Spec
	kindtest.Equal(t, pod.NodeSelector, `{disk: ssd, ate.dev/sandboxClass: microvm}`)
	kindtest.Equal(t, pod.Volumes, `
- {name: run-ateom, hostPath: {path: /mnt/ateom, type: DirectoryOrCreate}}
- {name: dev-kvm, hostPath: {path: /dev/kvm, type: CharDevice}}`)
	kindtest.Equal(t, pod.Containers[0].VolumeMounts, `[{name: run-ateom, mountPath: /mnt/ateom}, {name: dev-kvm, mountPath: /dev/kvm}]`)
}

func TestNative(t *testing.T) {
	out := kindtest.Render(t, renderer(true), microVM)
	kindtest.Equal(t, out.Variant, `form: Native`)
	kindtest.Equal(t, out.Selector, `ate.dev/worker-pool: pool`)
	kindtest.Equal(t, kindtest.Object[*unstructured.Unstructured](t, out).Object, `
apiVersion: ate.dev/v1alpha1
kind: WorkerPool
metadata: {name: pool, namespace: team, labels: {tier: gold}}
spec:
  ateomImage: ateom:1
  sandboxClass: microvm
  sandboxConfigName: small
  template:
    nodeSelector: {disk: ssd, ate.dev/sandboxClass: gvisor}
    tolerations: [{key: spot, operator: Exists}]
    priorityClassName: high
    resources: {requests: {cpu: 500m}}`)
	kindtest.Equal(t, out.Delegate, `
deployment: pool-deployment
podSpec:
  containers: [{name: ateom, image: ateom:1, resources: {requests: {cpu: 500m}}}]
  nodeSelector: {disk: ssd, ate.dev/sandboxClass: microvm}
  priorityClassName: high
  tolerations:
    - {key: spot, operator: Exists}
    - {key: ate.dev/sandboxClass, operator: Equal, value: microvm, effect: NoSchedule}`)
}

func TestBadRunDir(t *testing.T) {
	for _, dir := range []string{"/", "run", "/run/", "/run/../etc", "/run//a", "/a:b"} {
		if _, err := renderer(false)(fields{AteomImage: "a", RunDir: dir}); err == nil || !strings.HasPrefix(err.Error(), "spec.runDir:") {
			t.Errorf("%s: got %v", dir, err)
		}
	}
}

func TestEveryFieldCounts(t *testing.T) {
	for inert, native := range map[string]bool{"runDir": true, "sandboxConfigName": false} {
		kindtest.EveryFieldCounts(t, kindtest.Fields[fields]{
			Render: renderer(native),
			Bases:  []fields{{AteomImage: "a"}},
			Values: map[string][]string{"sandboxClass": {`"microvm"`}},
			Inert:  map[string]string{inert: "is for the other form", "template.resources.claims": "substrate ignores them"},
		})
	}
}
