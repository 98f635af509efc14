package cli_test

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func autoscalerWith(t *testing.T, fields string) *v1alpha1.FleetAutoscaler {
	t.Helper()
	a := &v1alpha1.FleetAutoscaler{ObjectMeta: objectMeta("scaled", "by-cpu")}
	const usual = `scaleTargetRef: {kind: Runner, name: web}, maxReplicas: 9, metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]`
	must(t, yaml.UnmarshalStrict([]byte("{"+usual+"}"), &a.Spec))
	must(t, yaml.UnmarshalStrict([]byte("{"+fields+"}"), &a.Spec))
	return a
}

func TestStatusShowsAWorkloadsAutoscaler(t *testing.T) {
	for _, name := range []string{"web", "fixed"} {
		createRunner(t, "scaled", name, statusOf("Ready", "2 of 2 replicas ready.", share("eu-1", 2, 2, "Ready")))
	}
	a := create(t, autoscalerWith(t, ""))
	run(t, "status runner/web -n scaled").wants(0, "Autoscaler: by-cpu, 1 to 9 replicas. Pending.")

	status := v1alpha1.FleetAutoscalerStatus{ObservedGeneration: 1, Conditions: readyCondition(v1alpha1.UsageNoMetricsAPI, "There is no metrics API on us-1.")}
	must(t, yaml.Unmarshal([]byte(`[{type: Resource, resource: {name: cpu, current: {averageUtilization: 72}}}]`), &status.CurrentMetrics))
	must(t, patchStatus(t.Context(), a, status))
	run(t, "status runner/web -n scaled"+asTenant(t, "scaled")).
		wants(0, "Autoscaler: by-cpu, 1 to 9 replicas, cpu 72% (target 50%). NoMetricsAPI. There is no metrics API on us-1.")
	run(t, "status runner/fixed -n scaled").wants(0).lacks("Autoscaler")

	for fields, want := range map[string]string{
		"minReplicas: 10":                                       "minReplicas must not be more than maxReplicas",
		"metrics: []":                                           "spec.metrics",
		"metrics: [{type: External}]":                           `supported values: "Resource", "ContainerResource"`,
		"metrics: [{type: ContainerResource}]":                  "containerResource is required",
		"metrics: [{resource: {target: {type: AverageValue}}}]": "averageValue is required",
		"metrics: [{resource: {target: {type: AverageValue, averageUtilization: null, averageValue: 0}}}]": "averageValue",
		"behavior: {scaleDown: {stabilizationWindowSeconds: 3601}}":                                        "less than or equal to 3600",
		"behavior: {scaleUp: {tolerance: -1}}":                                                             "tolerance",
	} {
		invalid := autoscalerWith(t, fields)
		invalid.Name = "invalid"
		if err := admin.Create(t.Context(), invalid); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}
