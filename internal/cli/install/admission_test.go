package install

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OpenShift refuses a pod that names a user outside its namespace's range. Elsewhere, runAsNonRoot needs a numeric user in the image.
func (s testCluster) testNoFixedUser(t *testing.T) {
	for _, target := range []component{hubComponent, agentComponent} {
		pod := s.deployment(t, target).Spec.Template.Spec
		if c := pod.SecurityContext; c.RunAsUser != nil || c.RunAsGroup != nil || c.FSGroup != nil || pod.Containers[0].SecurityContext.RunAsUser != nil {
			t.Errorf("%s names a user or a group", target.name)
		}
	}
	dockerfile, err := os.ReadFile("../../../Dockerfile")
	must(t, err)
	if !regexp.MustCompile(`(?m)^USER [1-9]\d*:[1-9]\d*$`).Match(dockerfile) {
		t.Error("the image has no numeric user and group")
	}
}

func (s testCluster) testClusterNamespacesAdmitNoPod(t *testing.T) {
	// Every release puts these labels, and no others, on a cluster's namespace.
	const ofTheHub = "app.kubernetes.io/managed-by: flotilla, flotilla.dev/cluster: eu-1"
	// The refusal comes first, since it shows that the policy is in force.
	for _, c := range []struct {
		namespace, labels string
		refused           bool
	}{
		{"flotilla-cluster-eu-1", ofTheHub, true},
		{"flotilla-cluster-tools", "", false},
		{"copied-labels", ofTheHub, false},
	} {
		s.applyYAML(t, fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s}}}`, c.namespace, c.labels))
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "v1"}}}}
		must(t, awaitNone(withTimeout(t, 20*time.Second), func(ctx context.Context) ([]string, error) {
			_, err := s.CoreV1().Pods(c.namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if c.refused && strings.Contains(fmt.Sprint(err), "no pod may run") || !c.refused && err == nil {
				return nil, nil
			}
			return []string{fmt.Sprintf("a pod in %s to be refused: %t; got %v", c.namespace, c.refused, err)}, nil
		}))
	}
}
