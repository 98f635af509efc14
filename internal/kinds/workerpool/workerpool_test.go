package workerpool_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/kinds/workerpool"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
)

type fields = v1alpha1.WorkerPoolFields

func renderer(native bool) func(fields) (render.Output, error) {
	ctx := kindtest.Context("WorkerPool", "pool")
	ctx.Labels = map[string]string{"tier": "gold"}
	ctx.Cluster.NativeWorkerPools = native
	return func(f fields) (render.Output, error) { return kindtest.Validated("WorkerPool", f, ctx) }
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

func TestEveryFieldHasEffect(t *testing.T) {
	classes := &[]v1alpha1.WorkerSandboxClass{{Name: v1alpha1.SandboxGVisor}}
	for native, noEffect := range map[bool]map[string]string{
		true:  {"runDir": "is for the other form"},
		false: {"sandboxConfigName": "is for the other form", "sandboxClasses.configRef": "is for the other form", "workerImage": "is refused beside ateomImage"},
	} {
		noEffect["template.resources.claims"] = "substrate ignores them"
		bases := []fields{{AteomImage: "a"}, {AteomImage: "a", SandboxClasses: classes}}
		if native {
			bases = append(bases, fields{WorkerImage: "a"})
		}
		kindtest.EveryFieldHasEffect(t, kindtest.Fields[fields]{
			Render: renderer(native), Bases: bases, NoEffect: noEffect,
			Values: map[string][]string{"sandboxClass": {`"microvm"`}, "sandboxClasses.name": {`"microvm"`}},
		})
	}
}

// serving renders for a spoke whose substrate has those fields.
func serving(version string, served ...string) func(fields) (render.Output, error) {
	ctx := kindtest.Context("WorkerPool", "pool")
	ctx.Cluster.NativeWorkerPools = true
	ctx.Cluster.WorkerPools = substrate.DialectOf(&v1alpha1.WorkerPoolAPI{Version: version, Fields: served})
	return func(f fields) (render.Output, error) { return workerpool.Render(f, ctx) }
}

func TestEachSpokeGetsTheFieldsThatItServes(t *testing.T) {
	const (
		oldest = `{ateomImage: w, sandboxClass: microvm, sandboxConfigName: small}`
		newest = `{workerImage: w, sandboxClasses: [{name: microvm, configRef: {name: small}}]}`
	)
	for _, c := range []struct {
		version string
		served  []string
		want    string
	}{
		{"v1alpha1", []string{"ateomImage", "sandboxClass", "sandboxConfigName"}, oldest},
		{"v1alpha1", []string{"workerImage", "sandboxClass"}, `{workerImage: w, sandboxClass: microvm, sandboxConfigName: small}`},
		{"v1alpha1", []string{"workerImage", "sandboxClasses"}, newest},
		{"v1", []string{"workerImage", "sandboxClasses"}, newest},
		{"v1", []string{"ateomImage", "sandboxClass"}, oldest},
		{"v1alpha1", nil, oldest},
		{"v1", nil, newest},
	} {
		// The hub's CRD adds sandboxClass: gvisor to the second.
		for _, written := range []string{oldest, strings.Replace(newest, "{", "{sandboxClass: gvisor, ", 1)} {
			pool := kindtest.Object[*unstructured.Unstructured](t, kindtest.Render(t, serving(c.version, c.served...), written))
			kindtest.Equal(t, []any{pool.GetAPIVersion(), pool.Object["spec"]}, `[ate.dev/`+c.version+`, `+c.want+`]`)
		}
	}
	classless := kindtest.Render(t, serving("v1alpha1", "ateomImage", "replicas"), `{ateomImage: w, sandboxClass: gvisor}`)
	kindtest.Equal(t, kindtest.Object[*unstructured.Unstructured](t, classless).Object["spec"], `{ateomImage: w}`)
}

func TestWorkerImageIsNeverADeployment(t *testing.T) {
	kindtest.Equal(t, kindtest.Render(t, renderer(false), `workerImage: w`).Variant, `form: Native`)
}

func TestOnlyTheFirstGenerationIsKnownToNeedLabelledNodes(t *testing.T) {
	for image, want := range map[string]string{"ateomImage": `{disk: ssd, ate.dev/sandboxClass: microvm}`, "workerImage": `{disk: ssd}`} {
		pod, err := workerpool.NativePod([]byte(`{"spec": {"` + image + `": "w", "sandboxClass": "microvm", "template": {"nodeSelector": {"disk": "ssd"}}}}`))
		if err != nil {
			t.Fatal(err)
		}
		kindtest.Equal(t, pod.NodeSelector, want)
	}
}

func TestTemplateMetadataAndAccountReachTheDeployment(t *testing.T) {
	d := kindtest.Object[*appsv1.Deployment](t, kindtest.Render(t, renderer(false),
		`{ateomImage: w, template: {labels: {team: ml}, annotations: {note: "a b"}, serviceAccountName: worker}}`))
	kindtest.Equal(t, d.ObjectMeta, `{name: pool-deployment, namespace: team, labels: {team: ml}, annotations: {note: a b}}`)
	kindtest.Equal(t, d.Spec.Template.ObjectMeta,
		`{labels: {team: ml, ate.dev/worker-pool: pool, flotilla.dev/kind: WorkerPool, flotilla.dev/name: pool}, annotations: {note: a b}}`)
	kindtest.Equal(t, []any{len(d.Spec.Selector.MatchLabels), d.Spec.Template.Spec.ServiceAccountName}, `[3, worker]`)
}

func TestErrorsThatAnOverrideCanCause(t *testing.T) {
	for spec, want := range map[string]string{
		`{}`:                              "spec: Invalid value: exactly one of spec.workerImage and spec.ateomImage",
		`{workerImage: a, ateomImage: a}`: "spec: Invalid value: exactly one of spec.workerImage and spec.ateomImage",
		`{workerImage: a, sandboxClasses: [{name: gvisor}], sandboxConfigName: c}`:  "spec: Invalid value: spec.sandboxConfigName can't be set beside",
		`{workerImage: a, sandboxClasses: [{name: gvisor}], sandboxClass: microvm}`: "spec: Invalid value: spec.sandboxClass contradicts",
		`{workerImage: a, template: {labels: {ate.dev/worker-pool: other}}}`:        "spec.template.labels",
		`{workerImage: a, template: {labels: {flotilla.dev/name: other}}}`:          "spec.template.labels",
		`{workerImage: a, template: {labels: {team: "a b"}}}`:                       "spec.template.labels",
		`{workerImage: a, template: {annotations: {x.ate.dev/a: b}}}`:               "spec.template.annotations: Invalid value: keys under ate.dev and flotilla.dev are reserved, and x.ate.dev/a is one",
	} {
		if _, err := renderer(true)(kindtest.Parse[fields](t, spec)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want an error about %s", spec, err, want)
		}
	}
	kindtest.Render(t, renderer(true), `{workerImage: a, template: {labels: {climate.dev/zone: a}}}`)
}
