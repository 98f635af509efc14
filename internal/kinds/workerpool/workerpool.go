// Package workerpool renders a WorkerPool: as Agent Substrate's own object, or as the Deployment
// that substrate's controller would create for that object.
package workerpool

import (
	"encoding/json"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
)

// Native is substrate's own kind, in its first version.
var Native = substrate.WorkerPool.WithVersion(substrate.FirstVersion)

// Render makes the one object of a WorkerPool.
func Render(fields v1alpha1.WorkerPoolFields, ctx render.Context) (render.Output, error) {
	f := fields.DeepCopy()
	if f.Template != nil {
		f.Template.Resources.Claims = nil
	}
	pool, name := substrate.PoolOf(f), ctx.Workload.Name+"-deployment"
	if err := checkMetadata(pool.Template()); err != nil {
		return render.Output{}, err
	}

	if f.WorkerImage != "" && f.UpdateStrategy != nil {
		return render.Output{}, field.Forbidden(field.NewPath("spec", "updateStrategy"),
			"a pool with a workerImage is native, and substrate's controller decides how its workers are replaced")
	}

	if !ctx.Cluster.NativeWorkerPools && f.WorkerImage == "" {
		selector := ctx.Selector(substrate.PoolLabel)
		deployment := ctx.Deployment(name, selector, pod(pool, f.RunDir))
		t := pool.Template()
		deployment.Labels, deployment.Annotations = maps.Clone(t.Labels), maps.Clone(t.Annotations)
		deployment.Spec.Template.Labels, deployment.Spec.Template.Annotations = render.Merge(t.Labels, selector), t.Annotations
		return render.Output{
			Objects: []render.Object{deployment}, ScaleTarget: deployment,
			Selector: selector,
			Variant:  v1alpha1.Variant{Form: v1alpha1.FormDeployment},
		}.WithUpdateStrategy(f.UpdateStrategy), nil
	}
	if ctx.RestartedAt != "" {
		if err := markRestart(f, ctx.RestartedAt); err != nil {
			return render.Output{}, err
		}
		pool = substrate.PoolOf(f)
	}
	object, err := native(pool, ctx)
	if err != nil {
		return render.Output{}, err
	}
	delegate := &render.Delegate{}
	if fitsProtocol1(f, ctx.Cluster.WorkerPools) {
		delegate = &render.Delegate{Deployment: name, PodSpec: specifiedPod(pool)}
	}
	return render.Output{
		Objects: []render.Object{object}, ScaleTarget: object,
		// Substrate doesn't put Flotilla's labels on its pods.
		Selector: map[string]string{substrate.PoolLabel: ctx.Workload.Name},
		Delegate: delegate,
		Variant:  v1alpha1.Variant{Form: v1alpha1.FormNative},
		// A native pool has no such field. The hub sends the pool to no cluster where it would be lost.
		UpdateStrategy: f.UpdateStrategy,
	}, nil
}

// Images finds the workers' image. Substrate's releases have two names for the container.
func Images(part, _ map[string]any) []render.Image {
	images := render.ImageField(part, "worker", "workerImage", "ateomImage")
	for i := range images {
		images[i].Alias = "ateom"
	}
	return images
}

// fitsProtocol1 reports whether an agent of protocol 1 can run the pool and tell when it is ready. Such an
// agent knows only substrate's first API, and finds the Deployment by its name and pod spec.
func fitsProtocol1(f *v1alpha1.WorkerPoolFields, dialect substrate.Dialect) bool {
	t := substrate.PoolOf(f).Template()
	return dialect == substrate.Dialect{} && f.WorkerImage == "" && len(t.Labels)+len(t.Annotations) == 0 && t.ServiceAccountName == ""
}

func native(pool substrate.Pool, ctx render.Context) (*unstructured.Unstructured, error) {
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(ctx.Cluster.WorkerPools.Spec(pool))
	if err != nil {
		return nil, fmt.Errorf("encoding the ate.dev WorkerPool: %w", err)
	}
	object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	object.SetGroupVersionKind(ctx.Cluster.WorkerPools.GroupVersionKind())
	object.SetNamespace(ctx.Workload.Namespace)
	object.SetName(ctx.Workload.Name)
	// Substrate's worker selectors match these.
	object.SetLabels(maps.Clone(ctx.Labels))
	return object, nil
}

// NativePod returns the pod that substrate's controller creates for an ate.dev WorkerPool, given as JSON.
// Only what affects capacity and Pod Security is accurate.
func NativePod(pool []byte) (corev1.PodSpec, error) {
	var object struct {
		Spec v1alpha1.WorkerPoolFields `json:"spec"`
	}
	if err := json.Unmarshal(pool, &object); err != nil {
		return corev1.PodSpec{}, fmt.Errorf("reading an ate.dev WorkerPool: %w", err)
	}
	read := substrate.PoolOf(&object.Spec)
	spec := pod(read, "")
	if object.Spec.WorkerImage != "" {
		// A later substrate may select nodes for microvm by a device instead of by a label.
		spec.NodeSelector = read.Template().NodeSelector
	}
	return spec, nil
}
