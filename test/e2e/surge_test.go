package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

func TestAnUpdateFinishesWithNoCapacityForAnExtraPod(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.openNamespace(eu2)
	e.applyOn(eu2, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: three}, spec: {hard: {pods: "3"}}}`)
	e.Eventually("the quota is in force", func() error {
		return check.Equal(len(get[corev1.ResourceQuota](e, e.spoke(eu2), "three").Status.Used), 1)
	})
	// On eu-1 each of the three nodes fits only one such pod, since they share a host port.
	w := e.create("PodSpecWorkload", "w", "replicas: 6, rollout: {maxConcurrent: 2}, placement: {clusterNames: [eu-1, eu-2]}, "+
		"podSpec: {containers: [{name: c, image: v1}]}, "+
		"overrides: [{clusterNames: [eu-1], patch: {podSpec: {containers: [{name: c, ports: [{containerPort: 80, hostPort: 30080}]}]}}}]")
	full := shares{eu1: 3, eu2: 3}
	w.awaitReady(full)
	w.edit("podSpec: {containers: [{name: c, image: v2}]}")
	w.awaitReady(full)
	e.Must(check.Equal(append(w.imagesOn(eu1), w.imagesOn(eu2)...), []string{"v2", "v2", "v2", "v2", "v2", "v2"}))
}
