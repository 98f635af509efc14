// Package workerpool renders a WorkerPool: as Agent Substrate's own object, or as the Deployment
// that substrate's controller would make of it.
package workerpool

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/render"
)

// Native is substrate's own kind.
var Native = schema.GroupVersionKind{Group: "ate.dev", Version: "v1alpha1", Kind: "WorkerPool"}

const label = "ate.dev/worker-pool"

// Render makes the one object of a WorkerPool.
func Render(fields v1alpha1.WorkerPoolFields, ctx render.Context) (render.Output, error) {
	f := fields.DeepCopy()
	if dir := f.RunDir; dir != "" && (!path.IsAbs(dir) || dir != path.Clean(dir) || dir == "/" || strings.Contains(dir, ":")) {
		// The API server doesn't apply the CRD's CEL rule to an override.
		return render.Output{}, field.Invalid(field.NewPath("spec", "runDir"), dir,
			"must be an absolute path below /, with no colon, dot segment or trailing slash")
	}
	f.SandboxClass = cmp.Or(f.SandboxClass, v1alpha1.SandboxGVisor)
	if f.Template != nil {
		f.Template.Resources.Claims = nil
	}
	name := ctx.Workload.Name + "-deployment"

	if !ctx.Cluster.NativeWorkerPools {
		selector := ctx.Selector(label)
		deployment := ctx.Deployment(name, selector, pod(f))
		return render.Output{
			Objects: []client.Object{deployment}, ScaleTarget: deployment,
			Selector: selector,
			Variant:  v1alpha1.Variant{Form: v1alpha1.FormDeployment},
		}, nil
	}
	pool, err := native(*f, ctx)
	if err != nil {
		return render.Output{}, err
	}
	return render.Output{
		Objects: []client.Object{pool}, ScaleTarget: pool,
		// Substrate gives its pods no other label.
		Selector: map[string]string{label: ctx.Workload.Name},
		Delegate: &render.Delegate{Deployment: name, PodSpec: chosen(f)},
		Variant:  v1alpha1.Variant{Form: v1alpha1.FormNative},
	}, nil
}

func native(f v1alpha1.WorkerPoolFields, ctx render.Context) (*unstructured.Unstructured, error) {
	f.RunDir = "" // The one field that substrate lacks.
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&f)
	if err != nil {
		return nil, fmt.Errorf("encoding the ate.dev WorkerPool: %w", err)
	}
	pool := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	pool.SetGroupVersionKind(Native)
	pool.SetNamespace(ctx.Workload.Namespace)
	pool.SetName(ctx.Workload.Name)
	// Substrate's worker selectors match these.
	pool.SetLabels(maps.Clone(ctx.Labels))
	return pool, nil
}

// NativePod returns the pod that substrate's controller makes for an ate.dev WorkerPool, given as JSON.
func NativePod(pool []byte) (corev1.PodSpec, error) {
	var object struct {
		Spec v1alpha1.WorkerPoolFields `json:"spec"`
	}
	if err := json.Unmarshal(pool, &object); err != nil {
		return corev1.PodSpec{}, fmt.Errorf("reading an ate.dev WorkerPool: %w", err)
	}
	return pod(&object.Spec), nil
}
