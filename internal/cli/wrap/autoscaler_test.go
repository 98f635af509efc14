package wrap_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-fleet/flotilla/internal/cli/wrap"
)

func hpaOfWeb(version, fields string) string {
	return fmt.Sprintf("{apiVersion: autoscaling/%s, kind: HorizontalPodAutoscaler, metadata: {name: a}, "+
		"spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, %s}}", version, fields)
}

func cpuTarget(percent int) string {
	return fmt.Sprintf("{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: %d}}}", percent)
}

func TestAnAutoscalerOfTheDividedObjectBecomesAFleetAutoscaler(t *testing.T) {
	const (
		memory   = "{type: ContainerResource, containerResource: {name: memory, container: app, target: {type: AverageValue, averageValue: 1Gi}}}"
		behavior = "behavior: {scaleDown: {stabilizationWindowSeconds: 60, policies: [{type: Pods, value: 1, periodSeconds: 30}]}}"
	)
	whole := "minReplicas: 2, metrics: [" + cpuTarget(50) + ", " + memory + "], " + behavior
	for name, c := range map[string]struct{ version, given, want string }{
		"v2":                    {"v2", whole, whole},
		"v2 with no metrics":    {"v2", "metrics: null", "metrics: [" + cpuTarget(80) + "]"},
		"v2 with an empty list": {"v2", "metrics: []", "metrics: [" + cpuTarget(80) + "]"},
		"v1":                    {"v1", "targetCPUUtilizationPercentage: 65", "metrics: [" + cpuTarget(65) + "]"},
		"v1 with no target":     {"v1", "minReplicas: 3", "minReplicas: 3, metrics: [" + cpuTarget(80) + "]"},
	} {
		t.Run(name, func(t *testing.T) {
			r := mustWrap(t, wrap.Options{Namespace: "team"}, web, hpaOfWeb(c.version, "maxReplicas: 9, "+c.given))
			want := parse(t, "{apiVersion: flotilla.dev/v1alpha1, kind: FleetAutoscaler, metadata: {name: w, namespace: team}, "+
				"spec: {scaleTargetRef: {kind: ManifestWorkload, name: w}, maxReplicas: 9, "+c.want+"}}")[0].Object.Object
			objects, err := r.Objects()
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, objects[len(objects)-1]); diff != "" {
				t.Error(diff)
			}
			if spec := r.Workload.Spec; spec.Replicas != nil || len(spec.Objects) != 1 {
				t.Errorf("the workload has the count %v and %d objects, want none and 1", spec.Replicas, len(spec.Objects))
			}
			wantPhrases(t, r.Notes, "is now FleetAutoscaler w", "Left out the count of deployment.apps/web, which was 3")
		})
	}
}

func TestAnAutoscalerThatCannotBeConvertedLeavesItsMinimum(t *testing.T) {
	const external = "{type: External, external: {metric: {name: jobs}, target: {type: AverageValue, averageValue: 1}}}"
	for why, autoscaler := range map[string]string{
		"a metric of type External":      hpaOfWeb("v2", "minReplicas: 4, maxReplicas: 9, metrics: ["+cpuTarget(50)+", "+external+"]"),
		"only a HorizontalPodAutoscaler": "{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: a}, spec: {minReplicaCount: 4, scaleTargetRef: {name: web}}}",
	} {
		r := mustWrap(t, wrap.Options{}, strings.Replace(web, "replicas: 3, ", "", 1), autoscaler)
		if r.Autoscaler != nil || r.Workload.Count() != 4 || len(r.Workload.Spec.Objects) != 1 {
			t.Errorf("%s: got autoscaler %v, %d replicas and %d objects", why, r.Autoscaler, r.Workload.Count(), len(r.Workload.Spec.Objects))
		}
		wantPhrases(t, r.Notes, why, "nothing autoscales the workload", "kubectl scale manifestworkload w")
	}
}

func TestInvalidAutoscalersAreRefused(t *testing.T) {
	valid := hpaOfWeb("v1", "maxReplicas: 9")
	for want, autoscalers := range map[string][]string{
		"spec.maxReplicas":   {hpaOfWeb("v2", "minReplicas: 1")},
		"minReplicas":        {hpaOfWeb("v2", "minReplicas: 5, maxReplicas: 2")},
		"spec.metrics":       {hpaOfWeb("v2", "maxReplicas: 2, metrics: cpu")},
		"spec.metrics[0]":    {hpaOfWeb("v2", "maxReplicas: 2, metrics: [cpu]")},
		"use autoscaling/v2": {hpaOfWeb("v2beta2", "maxReplicas: 2")},
		"spec.maxReplcias":   {hpaOfWeb("v2", "maxReplicas: 2, maxReplcias: 3")},
		"keep one of them":   {valid, strings.Replace(valid, "name: a}", "name: b}", 1)},
		"as autoscaling/v2":  {strings.Replace(valid, "name: a}", `name: a, annotations: {autoscaling.alpha.kubernetes.io/metrics: "[]"}}`, 1)},
	} {
		_, err := tryWrap(t, wrap.Options{}, append(autoscalers, web)...)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "in.yaml:") {
			t.Errorf("got %v, want a place and %q", err, want)
		}
	}
}

func TestAnAutoscaledObjectThatRunsKeepsItsCount(t *testing.T) {
	r := mustWrap(t, wrap.Options{}, strings.Replace(web, "name: web", "name: web, uid: u", 1), hpaOfWeb("v2", "maxReplicas: 9"))
	if r.Autoscaler == nil || r.Workload.Count() != 3 {
		t.Errorf("got autoscaler %v and %d replicas, want one and 3", r.Autoscaler, r.Workload.Count())
	}
	wantPhrases(t, r.Notes, "Kept the count of deployment.apps/web, which is 3")
}
