package kinds_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/kinds/schema"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func crds(t *testing.T, base deploy.Base) []*unstructured.Unstructured {
	t.Helper()
	objects, err := base.Objects()
	must(t, err)
	var found []*unstructured.Unstructured
	for _, o := range objects {
		if o.GetKind() == "CustomResourceDefinition" {
			found = append(found, o)
		}
	}
	return found
}

func TestCRDsFitTheAnnotationOfKubectlApply(t *testing.T) {
	for _, crd := range append(crds(t, deploy.Hub), crds(t, deploy.Spoke)...) {
		data, err := crd.MarshalJSON()
		if err != nil || len(data) >= 256<<10 {
			t.Errorf("%s takes %d bytes (%v)", crd.GetName(), len(data), err)
		}
	}
}

// The generator grants rights to every CRD that scales, and the hub runs a controller for every registered kind.
func TestEveryCRDThatScalesIsRegistered(t *testing.T) {
	for _, crd := range crds(t, deploy.Hub) {
		name, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
		versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
		version, _ := versions[0].(map[string]any)
		_, scales, _ := unstructured.NestedMap(version, "subresources", "scale")
		if _, registered := kinds.Named(name); registered != scales {
			t.Errorf("%s: has a scale subresource: %t; is in registry.go: %t", name, scales, registered)
		}
	}
}

// server is an API server with the hub's CRDs. It refuses unknown fields, as it does for kubectl.
type server struct{ client.Client }

func TestOnAnAPIServer(t *testing.T) {
	cluster, err := controlplane.StartAPIServer(t.Context(), controlplane.Options{Progress: t.Output()})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	scheme := runtime.NewScheme()
	must(t, corev1.AddToScheme(scheme))
	must(t, v1alpha1.AddToScheme(scheme))
	c, err := client.New(cluster.Config, client.Options{Scheme: scheme})
	must(t, err)
	s := server{client.WithFieldValidation(c, metav1.FieldValidationStrict)}

	all := crds(t, deploy.Hub)
	for _, crd := range all {
		must(t, s.Create(t.Context(), crd))
	}
	for _, crd := range all {
		kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
		must(t, wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
			return s.List(ctx, list) == nil, nil
		}))
	}

	t.Run("the registry agrees with the CRDs", s.plurals)
	t.Run("bad input is refused by name", s.refusals)
	t.Run("the hub names what the schema lets through", s.hubErrors)
	t.Run("only a merge patch loses a null in an override", s.nulls)
	t.Run("rendered objects are valid and survive storage", s.roundTrip)
	t.Run("upstream's samples need only another apiVersion", s.upstream)
}

func (s server) plurals(t *testing.T) {
	for _, kind := range kinds.All() {
		mapping, err := s.RESTMapper().RESTMapping(kind.GVK().GroupKind())
		if err != nil || mapping.Resource.Resource != kind.Plural {
			t.Errorf("%s: got %v, %v", kind.Plural, mapping, err)
		}
	}
}

const (
	onePod    = `podSpec: {containers: [{name: a, image: a}]}`
	oneObject = `objects: {service/a: {apiVersion: v1, kind: Service, metadata: {name: a}}}`
)

func (s server) refusals(t *testing.T) {
	for _, c := range []struct{ kind, spec, want string }{
		{"Runner", `image: r, replicas: -1`, "spec.replicas"},
		{"Runner", `image: r, replicas: 100001`, "spec.replicas"},
		{"Runner", `replicas: 1`, "spec.image"},
		{"Runner", `image: ""`, "spec.image"},
		{"Runner", `image: r, port: 65536`, "spec.port"},
		{"Runner", `image: r, imgae: r`, "spec.imgae"},
		{"Runner", `image: r, placement: {strategy: Random}`, "spec.placement.strategy"},
		{"Runner", `image: r, resources: {limits: {cpu: lots}}`, "spec.resources.limits.cpu"},
		{"Runner", `image: r, resources: {claims: [{name: gpu}]}`, "spec.resources.claims"},
		{"Runner", `image: r, initContainers: [{name: a}]`, "spec.initContainers: Required value: every container needs an image, and a has none"},
		{"Runner", `image: r, initContainers: [{name: runtime, image: i}]`, "the name runtime is the main container's"},
		{"Runner", `image: r, volumes: [{name: v}, {name: v}]`, "spec.volumes[1]"},
		{"Runner", `image: r, overrides: [{clusterNames: [eu-1]}]`, "spec.overrides[0].patch"},
		{"WorkerPool", `ateomImage: a, replicas: -1`, "spec.replicas"},
		{"WorkerPool", `ateomImage: a`, "spec.replicas"},
		{"WorkerPool", `replicas: 1`, "spec.ateomImage"},
		{"WorkerPool", `ateomImage: a, workerImage: a, replicas: 1`, "exactly one of spec.workerImage"},
		{"WorkerPool", `workerImage: a, replicas: 1, sandboxClasses: []`, "spec.sandboxClasses"},
		{"WorkerPool", `workerImage: a, replicas: 1, sandboxClasses: [{name: gvisor}, {name: microvm}]`, "spec.sandboxClasses"},
		{"WorkerPool", `workerImage: a, replicas: 1, sandboxClasses: [{name: gvisor}], sandboxClass: microvm`, "contradicts"},
		{"WorkerPool", `workerImage: a, replicas: 1, sandboxClasses: [{name: gvisor}], sandboxConfigName: c`, "use configRef"},
		{"WorkerPool", `workerImage: a, replicas: 1, template: {labels: {ate.dev/worker-pool: b}}`, "spec.template.labels"},
		{"WorkerPool", `workerImage: a, replicas: 1, template: {annotations: {x.flotilla.dev/a: b}}`, "spec.template.annotations"},
		{"WorkerPool", `ateomImage: a, replicas: 1, sandboxClass: none`, "spec.sandboxClass"},
		{"WorkerPool", `ateomImage: a, replicas: 1, runDir: /run/../etc`, "spec.runDir"},
		{"ManifestWorkload", `objects: {}`, "spec.objects"},
		{"ManifestWorkload", oneObject + `, replicas: 2`, "must be 0 or 1 without spec.divide"},
		{"ManifestWorkload", oneObject + `, divide: daemonset.apps/a`, "spec.divide"},
		{"ManifestWorkload", `objects: {a: {apiVersion: v1, kind: Secret}}`, "spec.objects[a]"},
		{"ManifestWorkload", `objects: {a: {apiVersion: v1, kind: List}}`, "a List can't be carried"},
		{"ManifestWorkload", `objects: {a: {apiVersion: v1, kind: SecretList}}`, "a List can't be carried"},
		{"ManifestWorkload", oneObject + `, overrides: [{patch: {objects: {service/a: {kind: Secret}}}}]`, "spec.overrides[0].patch.objects[service/a]"},
		{"ManifestWorkload", oneObject + `, overrides: [{patch: {objects: {secret/a: {data: {a: YQ==}}}}}]`, "a Secret can't be inline"},
		{"ManifestWorkload", oneObject + `, overrides: [{patch: {secrets: [a]}}]`, "spec.overrides[0].patch.secrets"},
		{"PodSpecWorkload", onePod + `, replicas: -1`, "spec.replicas"},
		{"PodSpecWorkload", onePod + `, servicePorts: Random`, "spec.servicePorts"},
		{"PodSpecWorkload", `podSpec: {containers: []}`, "spec.podSpec.containers"},
		{"PodSpecWorkload", `podSpec: {containers: [{name: a}]}`, "spec.podSpec.containers"},
		{"PodSpecWorkload", `podSpec: {containers: [{name: a, image: a}], restartPolicy: Never}`, "spec.podSpec.restartPolicy"},
	} {
		if err := s.Create(t.Context(), object(t, c.kind, c.spec), client.DryRunAll); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s {%s}: got %v, want an error about %s", c.kind, c.spec, err, c.want)
		}
		local, err := schema.For(c.kind)
		must(t, err)
		if errs := local.Validate(object(t, c.kind, c.spec).Object); !strings.Contains(fmt.Sprint(errs), c.want) {
			t.Errorf("%s {%s}: package schema found %v, want an error about %s", c.kind, c.spec, errs, c.want)
		}
	}
	long := object(t, "Runner", `image: r`)
	long.SetName(strings.Repeat("a", 64))
	if err := s.Create(t.Context(), long, client.DryRunAll); err == nil || !strings.Contains(err.Error(), "metadata.name") {
		t.Errorf("a name of 64 characters gave %v", err)
	}
}

// build dry-runs a workload on the API server, and builds its revision.
func (s server) build(t *testing.T, u *unstructured.Unstructured) (*revision.Revision, error) {
	t.Helper()
	local, err := schema.For(u.GetKind())
	must(t, err)
	if errs := local.Validate(u.Object); len(errs) > 0 {
		t.Errorf("package schema refuses what the API server must accept: %v", errs)
	}
	must(t, s.Create(t.Context(), u, client.DryRunAll))
	kind := named(t, u.GetKind())
	w, err := kind.Decode(u)
	if err != nil {
		return nil, err
	}
	yt := kindtest.Parse[*v1alpha1.RemoteYtsaurus](t, `spec: {cellTag: 1, hostAddresses: [ms-0]}`)
	return revision.Build(kind, w, &revision.Objects{RemoteYtsaurus: map[string]*v1alpha1.RemoteYtsaurus{"yt": yt}}, nil)
}

func (s server) hubErrors(t *testing.T) {
	for spec, want := range map[string]string{
		`resources: {limits: {cpu: "1e1.5"}}`: "spec.resources.limits.cpu",
		`overrides: [{patch: {imgae: r}}]`:    "spec.overrides[0].patch.imgae",
		`overrides: [{patch: {}, clusterSelector: {matchExpressions: [{key: a, operator: Near}]}}]`: "spec.overrides[0].clusterSelector.matchExpressions[0].operator",
	} {
		if _, err := s.build(t, object(t, "Runner", `image: r, `+spec)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want an error about %s", spec, err, want)
		}
	}
}

func (s server) nulls(t *testing.T) {
	const spec = `image: r, overrides: [{patch: {args: null, command: []}}]`
	created, applied, patched := object(t, "Runner", spec), object(t, "Runner", spec), object(t, "Runner", spec)
	must(t, s.Create(t.Context(), created, client.DryRunAll))
	must(t, s.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(applied), client.FieldOwner("test"), client.DryRunAll))
	must(t, s.Create(t.Context(), object(t, "Runner", `image: r`)))
	must(t, s.Patch(t.Context(), patched, client.Merge))
	must(t, s.Delete(t.Context(), patched))
	const kept, dropped = `[{patch: {args: null, command: []}}]`, `[{patch: {command: []}}]`
	for u, want := range map[*unstructured.Unstructured]string{created: kept, applied: kept, patched: dropped} {
		overrides, _, _ := unstructured.NestedSlice(u.Object, "spec", "overrides")
		kindtest.Equal(t, overrides, want)
	}
}

// runs checks that a spoke would accept what u renders, and that a Bundle returns it byte for byte.
func (s server) runs(t *testing.T, u *unstructured.Unstructured) {
	t.Helper()
	rev, err := s.build(t, u)
	must(t, err)
	for _, native := range []bool{false, true} {
		rendered, err := rev.Render(revision.Target{Cluster: render.Cluster{Name: "eu-1", Domain: "cluster.local", NativeWorkerPools: native}})
		must(t, err)
		bundle := &v1alpha1.Bundle{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "b"},
			Spec:       v1alpha1.BundleSpec{Workload: rev.Workload, Rendered: *rendered.DeepCopy()},
		}
		must(t, s.Create(t.Context(), bundle, client.DryRunAll))
		if !equality.Semantic.DeepEqual(bundle.Spec.Rendered, rendered) {
			t.Errorf("a Bundle changed\n%s\nto\n%s", rendered.Objects, bundle.Spec.Objects)
		}
		if rendered.Form == v1alpha1.FormNative {
			continue
		}
		for _, raw := range rendered.Objects {
			must(t, s.Create(t.Context(), kindtest.Parse[*unstructured.Unstructured](t, string(raw.Raw)), client.DryRunAll))
		}
	}
}

func (s server) roundTrip(t *testing.T) {
	s.runs(t, object(t, "WorkerPool", `workerImage: a, replicas: 1, sandboxClasses: [{name: microvm, configRef: {name: c}}],
		template: {labels: {a: b}, serviceAccountName: w}, overrides: [{patch: {sandboxClasses: [{name: gvisor}]}}]`))
	for kind, spec := range map[string]string{
		"Runner": `image: r, args: ["<a> & é"], nodeSelector: {a: b}, priorityClassName: ci,
			volumes: [{name: v, ephemeral: {volumeClaimTemplate: {metadata: {labels: {a: b}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}],
			volumeMounts: [{name: v, mountPath: /v}], securityContext: {runAsUser: 1}, podSecurityContext: {fsGroup: 2}, lifecycle: {preStop: {exec: {command: [stop]}}},
			affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}},
			overrides: [{patch: {nodeSelector: null, initContainers: [{name: a, image: a, restartPolicy: Always, ports: [{containerPort: 81}]}]}}]`,
		"WorkerPool":      `ateomImage: a, replicas: 1, sandboxClass: microvm`,
		"RemoteExecNodes": kindtest.ExecNodes + `, serviceAccountName: nodes, priorityClassName: batch, overrides: [{patch: {jobEnvironment: {cri: {}}}}]`,
		"PodSpecWorkload": `podSpec: {containers: [
			{name: a, image: a, ports: [{containerPort: 80}, {name: web, containerPort: 81}], readinessProbe: {grpc: {port: 80}}},
			{name: b, image: b, ports: [{name: web, containerPort: 82}]}],
			volumes: [{name: v, projected: {}}]}, overrides: [{patch: {servicePorts: Container}}]`,
	} {
		for _, name := range []string{"w", "1." + strings.Repeat("w", 61)} {
			t.Run(fmt.Sprint(kind, " ", len(name)), func(t *testing.T) {
				u := object(t, kind, spec)
				u.SetName(name)
				s.runs(t, u)
			})
		}
	}
}

func (s server) upstream(t *testing.T) {
	root := os.Getenv("FLOTILLA_UPSTREAM")
	if root == "" {
		t.Skip("FLOTILLA_UPSTREAM names no folder of upstream manifests")
	}
	// Upstream has no sample of a Runner. This spec uses all of upstream's fields.
	s.runs(t, object(t, "Runner", `image: nginx, replicas: 2`))

	for _, folder := range []string{"workerpool", "podspecworkload", "resourcebundlestate"} {
		files, _ := filepath.Glob(filepath.Join(root, folder, "*.yaml"))
		if len(files) == 0 {
			t.Errorf("no samples in %s", folder)
		}
		for _, file := range files {
			t.Run(filepath.Base(file), func(t *testing.T) {
				data, err := os.ReadFile(file)
				must(t, err)
				u := kindtest.Parse[*unstructured.Unstructured](t, string(data))
				u.SetAPIVersion(v1alpha1.GroupVersion.String())
				if u.GetNamespace() == "" {
					u.SetNamespace("default")
				}
				must(t, client.IgnoreAlreadyExists(s.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: u.GetNamespace()}})))
				if _, workload := kinds.Named(u.GetKind()); workload {
					s.runs(t, u)
				} else {
					must(t, s.Create(t.Context(), u, client.DryRunAll))
				}
			})
		}
	}
}
