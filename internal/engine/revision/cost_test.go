package revision

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/quota"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
)

func TestCostCountsEveryCarriedPod(t *testing.T) {
	pod := func(resources string) string { return "{containers: [{name: c, resources: {" + resources + "}}]}" }
	template := func(cpu int) string {
		return fmt.Sprintf("template: {spec: %s}", pod(fmt.Sprintf("requests: {cpu: %dm}", cpu)))
	}
	rendered := v1alpha1.Rendered{ScaleTarget: &v1alpha1.ObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"}}
	for _, object := range []string{
		"apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: " + pod("limits: {cpu: 2, nvidia.com/gpu: 1}") + "}}",
		"apiVersion: apps/v1, kind: Deployment, metadata: {name: one}, spec: {" + template(1) + "}",
		"apiVersion: apps/v1, kind: StatefulSet, metadata: {name: redis}, spec: {replicas: 3, " + template(10) + "}",
		"apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {parallelism: 4, " + template(100) + "}",
		"apiVersion: batch/v1, kind: CronJob, metadata: {name: cron}, spec: {jobTemplate: {spec: {parallelism: 5, " + template(1000) + "}}}",
		"apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: " + pod("requests: {cpu: 60}"),
		"apiVersion: v1, kind: PodTemplate, metadata: {name: unused}, " + template(7),
		"apiVersion: apps/v1, kind: DaemonSet, metadata: {name: logs}, spec: {" + template(50) + "}",
	} {
		raw, err := yaml.YAMLToJSON([]byte("{" + object + "}"))
		if err != nil {
			t.Fatal(err)
		}
		rendered.Objects = append(rendered.Objects, runtime.RawExtension{Raw: raw})
	}
	got, err := Cost(rendered)
	want := quota.Cost{
		PerReplica: capacity.Amounts{"pods": 1, "cpu": 2000, "nvidia.com/gpu": 1},
		PerCluster: capacity.Amounts{"pods": 14, "cpu": 65431},
		PerNode:    capacity.Amounts{"pods": 1, "cpu": 50},
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}
