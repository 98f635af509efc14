package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// substrateRelease is one of substrate's WorkerPool APIs, with what its controller does differently.
type substrateRelease struct {
	// image, sandbox and template are schemas of the fields in which the generations differ.
	image, sandbox, template string
	// suffix ends the name of a pool's Deployment.
	suffix, container string
	// classes is true for the generation with sandboxClasses and their conditions.
	classes bool
}

const (
	anyObject   = `{type: object, x-kubernetes-preserve-unknown-fields: true}`
	stringMap   = `{type: object, additionalProperties: {type: string}}`
	classSchema = `sandboxClass: {type: string, enum: [gvisor, microvm], default: gvisor}`
)

var (
	firstGeneration  = substrateRelease{image: "ateomImage", sandbox: classSchema + `, sandboxConfigName: {type: string}`, suffix: "-deployment", container: "ateom"}
	secondGeneration = substrateRelease{image: "workerImage", sandbox: classSchema, container: "ateom"}
	thirdGeneration  = substrateRelease{
		image: "workerImage", container: "worker", classes: true,
		sandbox: `sandboxClasses: {type: array, minItems: 1, maxItems: 1, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],
      x-kubernetes-validations: [{rule: "self[0].name == oldSelf[0].name", message: the name of a class is immutable}],
      items: {type: object, required: [name], properties: {
        name: {type: string, enum: [gvisor, microvm]}, configRef: {type: object, required: [name], properties: {name: {type: string}}}}}}`,
		template: `labels: ` + stringMap + `, annotations: ` + stringMap + `, serviceAccountName: {type: string},`,
	}
)

// crd serves and stores version. It keeps retired versions in the list, as an API server demands.
func (g substrateRelease) crd(version string, retired ...string) string {
	required := "replicas, " + g.image
	if g.classes {
		required += ", sandboxClasses"
	}
	schema := fmt.Sprintf(`{type: object, properties: {status: %[1]s, spec: {type: object, required: [%s], properties: {
    replicas: {type: integer, minimum: 0}, %s: {type: string, minLength: 1}, %s,
    template: {type: object, properties: {%s nodeSelector: %s, tolerations: {type: array, maxItems: 16, items: %[1]s},
      priorityClassName: {type: string}, nodeAffinity: %[1]s, resources: %[1]s}}}}}}`, anyObject, required, g.image, g.sandbox, g.template, stringMap)
	var versions []string
	for _, name := range append(retired, version) {
		versions = append(versions, fmt.Sprintf(`{name: %s, served: %t, storage: %[2]t, subresources: {status: {}}, schema: {openAPIV3Schema: %s}}`, name, name == version, schema))
	}
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: workerpools.ate.dev}, spec: {
  group: ate.dev, scope: Namespaced, names: {plural: workerpools, kind: WorkerPool}, versions: [` + strings.Join(versions, ", ") + `]}}`
}

// substrateStandIn plays substrate on one spoke, for the test's namespace. It shares no code with Flotilla.
type substrateStandIn struct {
	substrateRelease
	env            *testEnv
	spoke, version string
	// stop returns once the controller makes no more calls.
	stop func()
}

// installSubstrate puts a generation on a spoke until the test ends.
func (e *testEnv) installSubstrate(spoke string, g substrateRelease, version string) *substrateStandIn {
	e.Helper()
	c := &substrateStandIn{env: e, spoke: spoke, stop: func() {}}
	e.Cleanup(func() {
		c.stop()
		e.Must(e.spoke(spoke).Delete(e.ctx, &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "workerpools.ate.dev"}}))
		e.Must(e.spoke(spoke).DeleteAllOf(e.ctx, &appsv1.Deployment{}, client.InNamespace(e.ns)))
		e.Eventually("the hub knows that substrate has gone", func() error { return check.Equal(e.cluster(spoke).Status.NativeWorkerPools, false) })
		e.heal(spoke)
	})
	c.upgrade(g, version)
	return c
}

// upgrade replaces the CRD and the controller, and waits until the hub knows.
func (c *substrateStandIn) upgrade(g substrateRelease, version string, retired ...string) {
	c.env.Helper()
	c.stop()
	c.substrateRelease, c.version = g, version
	c.env.applyOn(c.spoke, g.crd(version, retired...))
	c.start()
	c.env.Eventually("the hub knows what "+c.spoke+" serves", func() error {
		api := c.env.cluster(c.spoke).Status.WorkerPoolAPI
		if api == nil || api.Version != version || !slices.Contains(api.Fields, g.image) || slices.Contains(api.Fields, "sandboxClasses") != g.classes {
			return fmt.Errorf("it reports %+v", api)
		}
		return nil
	})
	c.env.heal(c.spoke)
}

func (c *substrateStandIn) start() {
	ctx, cancel := context.WithCancel(c.env.ctx)
	var running sync.WaitGroup
	// A call that was cancelled might still arrive, so each pass runs to its end. The next one makes up for an error.
	running.Go(func() { wait.Until(func() { _ = c.reconcile(c.env.ctx) }, 3*pollInterval, ctx.Done()) })
	c.stop = func() {
		cancel()
		running.Wait()
	}
}

// pool reads a native pool as the spoke serves it.
func (c *substrateStandIn) pool(name string) *unstructured.Unstructured {
	c.env.Helper()
	pool := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "ate.dev/" + c.version, "kind": "WorkerPool"}}
	c.env.Must(c.env.spoke(c.spoke).Get(c.env.ctx, c.env.key(name), pool))
	return pool
}

func (c *substrateStandIn) reconcile(ctx context.Context) error {
	spoke, here := c.env.spoke(c.spoke), client.InNamespace(c.env.ns)
	var deployments appsv1.DeploymentList
	pools := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "ate.dev/" + c.version, "kind": "WorkerPoolList"}}
	if err := errors.Join(spoke.List(ctx, &deployments, here), spoke.List(ctx, pools, here)); err != nil {
		return err
	}
	var faults []error
	for i := range pools.Items {
		pool := &pools.Items[i]
		exists := slices.ContainsFunc(deployments.Items, func(d appsv1.Deployment) bool { return d.Name == pool.GetName()+c.suffix })
		faults = append(faults, c.follow(ctx, pool, exists))
	}
	// The garbage collector takes half a minute to learn of a new kind, so this does its job too.
	for i := range deployments.Items {
		d := &deployments.Items[i]
		if metav1.GetControllerOf(d) != nil && !slices.ContainsFunc(pools.Items, func(p unstructured.Unstructured) bool { return metav1.IsControlledBy(d, &p) }) {
			faults = append(faults, spoke.Delete(ctx, d))
		}
	}
	return errors.Join(faults...)
}

// poolSpec has the fields of every generation.
type poolSpec struct {
	Replicas                              int32
	AteomImage, WorkerImage, SandboxClass string
	SandboxClasses                        []struct {
		Name      string
		ConfigRef struct{ Name string }
	}
	Template struct {
		Labels, Annotations, NodeSelector map[string]string
		Tolerations                       []corev1.Toleration
		ServiceAccountName                string
		Resources                         corev1.ResourceRequirements
	}
}

// follow applies a pool's Deployment and status. Every SandboxConfig exists, except the one named "absent".
func (c *substrateStandIn) follow(ctx context.Context, pool *unstructured.Unstructured, hasDeployment bool) error {
	var spec poolSpec
	encoded, err := json.Marshal(pool.Object["spec"])
	if err := errors.Join(err, json.Unmarshal(encoded, &spec)); err != nil {
		return err
	}
	spoke, resolved := c.env.spoke(c.spoke), map[string]any{"type": "Resolved", "status": "True", "reason": "Resolved", "observedGeneration": pool.GetGeneration()}
	for _, class := range spec.SandboxClasses {
		if spec.SandboxClass = class.Name; class.ConfigRef.Name == "absent" {
			maps.Copy(resolved, map[string]any{"status": "False", "reason": "SandboxConfigNotFound", "message": "there is none named absent"})
		}
	}
	if hasDeployment || resolved["status"] == "True" {
		d, err := runtime.DefaultUnstructuredConverter.ToUnstructured(c.deployment(pool, &spec))
		if err == nil {
			err = spoke.Apply(ctx, client.ApplyConfigurationFromUnstructured(&unstructured.Unstructured{Object: d}), client.FieldOwner("workerpool-controller"), client.ForceOwnership)
		}
		if err != nil {
			return err
		}
	}
	if !c.classes {
		return nil
	}
	pool.Object["status"] = map[string]any{"sandboxClasses": []any{map[string]any{"name": spec.SandboxClass, "conditions": []any{resolved}}}}
	return spoke.Status().Update(ctx, pool)
}

func (c *substrateStandIn) deployment(pool *unstructured.Unstructured, spec *poolSpec) *appsv1.Deployment {
	const classKey = "ate.dev/sandboxClass"
	t, selector := spec.Template, map[string]string{"ate.dev/worker-pool": pool.GetName()}
	worker := corev1.Container{Name: c.container, Image: spec.AteomImage + spec.WorkerImage, Resources: t.Resources}
	pod := corev1.PodSpec{NodeSelector: t.NodeSelector, Tolerations: t.Tolerations}
	microVM := spec.SandboxClass == "microvm"
	if microVM || c.classes {
		pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: classKey, Operator: "Equal", Value: spec.SandboxClass, Effect: "NoSchedule"})
	}
	if c.classes {
		pod.ServiceAccountName = cmp.Or(t.ServiceAccountName, "default")
	}
	if microVM {
		pod.NodeSelector = labels.Merge(pod.NodeSelector, labels.Set{classKey: "microvm"})
		pod.Volumes = []corev1.Volume{{Name: "dev-kvm", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/dev/kvm"}}}}
	}
	pod.Containers = []corev1.Container{worker}
	return &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: c.env.ns, Name: pool.GetName() + c.suffix, OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pool, pool.GroupVersionKind())},
		},
		Spec: appsv1.DeploymentSpec{
			Replicas: &spec.Replicas, Selector: &metav1.LabelSelector{MatchLabels: selector},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels.Merge(t.Labels, selector), Annotations: t.Annotations}, Spec: pod},
		},
	}
}
