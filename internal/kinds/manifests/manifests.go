// Package manifests renders a ManifestWorkload: the user's own objects, checked and left as written.
package manifests

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/jsonsize"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/kinds/schema"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// maxBytes bounds the work of rendering, so it doesn't count JSON's escapes.
const maxBytes = 512 << 10

var objectsPath = field.NewPath("spec", "objects")

// serverSetFields lists the metadata fields that an API server sets. They differ on each cluster.
var serverSetFields = []string{
	"uid", "resourceVersion", "generation", "managedFields", "selfLink", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
}

// Key returns an object's key in spec.objects, which is what "kubectl get -o name" prints.
func Key(o *unstructured.Unstructured) string {
	kind := o.GroupVersionKind().GroupKind()
	kind.Kind = strings.ToLower(kind.Kind)
	return kind.String() + "/" + o.GetName()
}

// Check returns the error for which the hub would refuse w's objects and Secrets before any override, or nil.
func Check(w *v1alpha1.ManifestWorkload) error {
	s, err := schema.ForSpecFields("manifestworkloads", func(name string) bool {
		return schema.JSONFields(reflect.TypeOf(w.Spec.ManifestWorkloadFields))[name] != nil
	})
	if err != nil {
		return err
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&w.Spec.ManifestWorkloadFields)
	if err != nil {
		return err
	}
	if errs := s.Validate(fields); len(errs) > 0 {
		return errs[0]
	}
	out, err := Render(w.Spec.ManifestWorkloadFields, render.Context{Workload: v1alpha1.WorkloadReference{Namespace: w.Namespace}})
	if err != nil {
		return err
	}
	return out.Claims.Check(w.Spec.Volumes)
}

// Constraints returns what w's divide and volumes fields require of its placement.
func Constraints(w *v1alpha1.ManifestWorkload) render.Constraints {
	return render.Constraints{
		Undivided:   w.Spec.Divide == "",
		StatefulSet: strings.HasPrefix(w.Spec.Divide, "statefulset.apps/"),
		Volumes:     w.Spec.Volumes,
	}
}

// Render checks the objects of a ManifestWorkload, and returns them in the order of their keys.
// They have no namespace, since only the spoke knows which kinds take one.
func Render(fields v1alpha1.ManifestWorkloadFields, ctx render.Context) (render.Output, error) {
	if err := checkSize(fields); err != nil {
		return render.Output{}, err
	}
	out := render.Output{AsWritten: true, Secrets: slices.Clone(fields.Secrets)}
	objects := map[string]*unstructured.Unstructured{}
	for _, key := range slices.Sorted(maps.Keys(fields.Objects)) {
		o := &unstructured.Unstructured{}
		if err := json.Unmarshal(fields.Objects[key].Raw, &o.Object); err != nil || o.Object == nil {
			return render.Output{}, field.Required(pathOf(key), "must be a Kubernetes object")
		}
		if err := checkObject(key, o, ctx.Workload.Namespace); err != nil {
			return render.Output{}, err
		}
		pod, err := PodTemplate(o)
		if err != nil {
			return render.Output{}, err
		}
		recordClaims(&out.Claims, o, pod)
		if ctx.RestartedAt != "" && restartable(o) {
			if err := markRestart(o, pod, ctx.RestartedAt); err != nil {
				return render.Output{}, err
			}
		}
		for _, name := range append([]string{"namespace"}, serverSetFields...) {
			unstructured.RemoveNestedField(o.Object, "metadata", name)
		}
		if key == fields.Divide {
			// The agent sets the replicas to the share, so editing this field must change nothing on a spoke.
			unstructured.RemoveNestedField(o.Object, "spec", "replicas")
			out.ScaleTarget = o
			out.Selector, _, _ = unstructured.NestedStringMap(o.Object, "spec", "selector", "matchLabels")
		}
		objects[key], out.Objects = o, append(out.Objects, o)
	}
	if fields.Divide != "" && out.ScaleTarget == nil {
		return render.Output{}, field.Invalid(field.NewPath("spec", "divide"), fields.Divide, "must be a key of spec.objects")
	}
	return out, yieldToAutoscalers(objects, fields.Divide)
}

// yieldToAutoscalers removes spec.replicas from each object that a carried autoscaler targets.
// Otherwise the agent and the autoscaler would keep overwriting each other.
func yieldToAutoscalers(objects map[string]*unstructured.Unstructured, divided string) error {
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		switch target := Autoscales(objects[key]); {
		case objects[target] == nil:
		case target == divided:
			return field.Forbidden(pathOf(key), "it scales "+divided+", whose replicas the hub divides; remove it, and give the ManifestWorkload a FleetAutoscaler")
		default:
			unstructured.RemoveNestedField(objects[target].Object, "spec", "replicas")
		}
	}
	return nil
}

func checkSize(fields v1alpha1.ManifestWorkloadFields) error {
	var size, largestSize jsonsize.Size
	var largest string
	for _, key := range slices.Sorted(maps.Keys(fields.Objects)) {
		object := jsonsize.Of(fields.Objects[key].Raw)
		if size.Add(object); object.Stored() > largestSize.Stored() {
			largest, largestSize = key, object
		}
	}
	if err := cmp.Or(size.CheckPlain("spec.objects", maxBytes), size.CheckStored("spec.objects")); err != nil {
		return fmt.Errorf("%w; the largest is %s", err, text.Line(largest, 128))
	}
	return nil
}

func pathOf(key string) *field.Path { return objectsPath.Key(text.Line(key, 128)) }
