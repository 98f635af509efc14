package cache

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
)

func TestPodsWithTheSameRequestsShareTheirContainers(t *testing.T) {
	trimmed := func(name, cpu string, restart *corev1.ContainerRestartPolicy) *corev1.Pod {
		c := corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}}}
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{c}, InitContainers: []corev1.Container{c}}}
		pod.Spec.InitContainers[0].RestartPolicy = restart
		want := capacity.Requests(&pod.Spec)
		trimPod(pod)
		if diff := cmp.Diff(want, capacity.Requests(&pod.Spec)); diff != "" {
			t.Errorf("trimming changes what %s requests (-before +after):\n%s", name, diff)
		}
		return pod
	}
	a, b := trimmed("app", "1", nil), trimmed("app", "1", nil)
	trimmed("larger", "2", nil)
	trimmed("sidecar", "1", new(corev1.ContainerRestartPolicyAlways))
	if &a.Spec.Containers[0] != &b.Spec.Containers[0] {
		t.Error("each pod has a list of its own")
	}
}

func TestLargeListsOfContainersAreNotKeptForEver(t *testing.T) {
	intern := func(count int) *corev1.Container { return &internContainers(make([]corev1.Container, count))[0] }
	first := intern(1000)
	for more := range 10 {
		intern(1001 + more)
	}
	if intern(1000) == first {
		t.Error("eleven lists of a thousand containers are all cached")
	}
}
