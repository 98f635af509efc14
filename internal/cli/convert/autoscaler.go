package convert

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kinds/schema"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// AutoscalerKind is what a HorizontalPodAutoscaler becomes.
const AutoscalerKind = "FleetAutoscaler"

// defaultUtilization is the CPU target of a HorizontalPodAutoscaler that has no metrics.
const defaultUtilization int64 = 80

// UnsupportedError says why a valid autoscaler has no FleetAutoscaler that does the same.
type UnsupportedError string

func (e UnsupportedError) Error() string { return string(e) }

// AutoscalerSpec returns the spec of the FleetAutoscaler that scales a workload as the autoscaler d scales its target.
// It converts all of the metrics or none, since the others alone could scale down under load.
func AutoscalerSpec(d *manifest.Document, kind, name string) (map[string]any, error) {
	if !isHPA(d) {
		return nil, UnsupportedError("only a HorizontalPodAutoscaler can become a FleetAutoscaler")
	}
	spec, _, err := unstructured.NestedMap(d.Object.Object, "spec")
	if err != nil || spec == nil {
		return nil, d.Errorf("spec", "spec must be an object")
	}
	spec["scaleTargetRef"] = map[string]any{"kind": kind, "name": name}
	if err := upgradeMetrics(d, spec); err != nil {
		return nil, err
	}
	crd, err := schema.For(AutoscalerKind)
	if err != nil {
		return nil, err
	}
	invalid := crd.Validate(map[string]any{
		"apiVersion": v1alpha1.GroupVersion.String(), "kind": AutoscalerKind, "metadata": map[string]any{"name": name}, "spec": spec,
	})
	if len(invalid) > 0 {
		return nil, d.Errorf(invalid[0].Field, "the hub would refuse it as a FleetAutoscaler: %v", invalid[0])
	}
	return spec, nil
}

func isHPA(d *manifest.Document) bool {
	return d.Object.GroupVersionKind().GroupKind() == runtimeschema.GroupKind{Group: autoscalingv2.GroupName, Kind: "HorizontalPodAutoscaler"}
}

// upgradeMetrics gives spec the metrics of autoscaling/v2, with their default.
func upgradeMetrics(d *manifest.Document, spec map[string]any) error {
	for _, field := range []string{"metrics", "behavior"} {
		if _, found := d.Object.GetAnnotations()["autoscaling.alpha.kubernetes.io/"+field]; found {
			return d.Errorf("apiVersion", "an annotation has the %s that this version can't hold; export the autoscaler as autoscaling/v2", field)
		}
	}
	maps.DeleteFunc(spec, func(_ string, value any) bool { return value == nil })
	utilization, given := spec["targetCPUUtilizationPercentage"]
	if !given {
		utilization = defaultUtilization
	}
	metrics, isList := spec["metrics"].([]any)
	if spec["metrics"] == nil || isList && len(metrics) == 0 {
		delete(spec, "targetCPUUtilizationPercentage")
		spec["metrics"] = []any{map[string]any{"type": "Resource", "resource": map[string]any{
			"name": "cpu", "target": map[string]any{"type": "Utilization", "averageUtilization": utilization},
		}}}
	}
	for _, item := range metrics {
		metric, _ := item.(map[string]any)
		metricType, _ := metric["type"].(string)
		if slices.Contains([]string{"Pods", "Object", "External"}, metricType) {
			return UnsupportedError(fmt.Sprintf("it has a metric of type %s, and a FleetAutoscaler reads only pods' CPU and memory", metricType))
		}
	}
	return nil
}

// scaledWorkload returns the kind and the name of a HorizontalPodAutoscaler's target, if that is one of
// Flotilla's workloads or its upstream original.
func scaledWorkload(d *manifest.Document) (kind, name string, ok bool) {
	ref, _, _ := unstructured.NestedStringMap(d.Object.Object, "spec", "scaleTargetRef")
	target := &manifest.Document{Object: &unstructured.Unstructured{Object: map[string]any{"apiVersion": ref["apiVersion"], "kind": ref["kind"]}}}
	_, isWorkload := kinds.Named(ref["kind"])
	ours := target.IsUpstream() || target.Object.GroupVersionKind().Group == v1alpha1.GroupVersion.Group
	return ref["kind"], ref["name"], isHPA(d) && isWorkload && ours
}

// toFleetAutoscaler converts, in place, a HorizontalPodAutoscaler of a workload. It leaves any other
// document alone, and also an autoscaler that autoscalerNote explains.
func toFleetAutoscaler(d *manifest.Document) (converted bool, err error) {
	kind, name, ok := scaledWorkload(d)
	if !ok {
		return false, nil
	}
	spec, err := AutoscalerSpec(d, kind, name)
	if _, unsupported := errors.AsType[UnsupportedError](err); unsupported {
		return false, nil
	} else if err != nil {
		return false, err
	}
	d.SetAPIVersion(v1alpha1.GroupVersion.String())
	d.Object.SetKind(AutoscalerKind)
	d.Object.Object["spec"] = spec
	return true, nil
}

// autoscalerNote says why a workload's autoscaler wasn't converted. It is "" for any other document.
func autoscalerNote(d *manifest.Document) string {
	kind, name, ok := scaledWorkload(d)
	if !ok {
		return ""
	}
	_, err := AutoscalerSpec(d, kind, name)
	return fmt.Sprintf("%s is left as it is: %v. It can scale %s %s at the hub, with scaleTargetRef.apiVersion %s, "+
		"if all of its metrics are External or Object with an AverageValue target.", d, err, kind, text.Line(name, 253), v1alpha1.GroupVersion)
}
