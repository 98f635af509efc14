package cache

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
)

func TestTrimmingKeepsWhatAPodRequests(t *testing.T) {
	for _, restart := range []*corev1.ContainerRestartPolicy{nil, new(corev1.ContainerRestartPolicyAlways)} {
		c := corev1.Container{Name: "app", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}}}
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{c}, InitContainers: []corev1.Container{c}}}
		pod.Spec.InitContainers[0].RestartPolicy = restart
		want := capacity.Requests(&pod.Spec)
		trimPod(pod)
		if diff := cmp.Diff(want, capacity.Requests(&pod.Spec)); diff != "" {
			t.Errorf("(-before +after):\n%s", diff)
		}
	}
}
