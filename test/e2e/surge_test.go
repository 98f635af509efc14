package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAnUpdateFinishesWithNoRoomForAnExtraPod(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.openNamespace(eu2)
	s.applyOn(eu2, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: three}, spec: {hard: {pods: "3"}}}`)
	s.eventually("the quota is in force", func() error { return equal(len(get[corev1.ResourceQuota](s, s.spoke(eu2), "three").Status.Used), 1) })
	// On eu-1 each of the three nodes has room for one such pod, since they share a host port.
	w := s.create("PodSpecWorkload", "w", "replicas: 6, rollout: {maxConcurrent: 2}, placement: {clusterNames: [eu-1, eu-2]}, "+
		"podSpec: {containers: [{name: c, image: v1}]}, "+
		"overrides: [{clusterNames: [eu-1], patch: {podSpec: {containers: [{name: c, ports: [{containerPort: 80, hostPort: 30080}]}]}}}]")
	full := shares{eu1: 3, eu2: 3}
	w.awaitReady(full)
	w.edit("podSpec: {containers: [{name: c, image: v2}]}")
	w.awaitReady(full)
	s.must(equal(append(w.imagesOn(eu1), w.imagesOn(eu2)...), []string{"v2", "v2", "v2", "v2", "v2", "v2"}))
}
