package health

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/outcome"
)

// nativePool is a pool of one ready worker, in generation 2, that substrate's controller has long followed.
func nativePool(t *testing.T, resolved string) Input {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: ate.dev/v1, kind: WorkerPool, metadata: {name: w, uid: p, generation: 2},
  spec: {workerImage: w, sandboxClasses: [{name: gvisor}]}, status: {sandboxClasses: [{conditions: [%s]}]}}`, resolved), object); err != nil {
		t.Fatal(err)
	}
	d := appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "w", CreationTimestamp: metav1.NewTime(now)},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(1))},
		Status:     appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1},
	}
	d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "worker", Image: "w"}}
	return Input{
		Spec:    &v1alpha1.BundleSpec{Replicas: 1, Rendered: v1alpha1.Rendered{Observe: v1alpha1.Observation{Delegate: &v1alpha1.Delegate{}}}},
		Outcome: outcome.Outcome{Done: true, ScaleTarget: outcome.ScaleTarget{UID: "p", Generation: 2}},
		Pool:    NativePool{Object: object, Deployments: []appsv1.Deployment{d}},
		Pods:    []corev1.Pod{pod(t, "a", "", ready)}, Now: now, FirstSeen: now.Add(-time.Minute),
	}
}

func TestANativePoolIsJudgedByWhatSubstrateMadeOfIt(t *testing.T) {
	const (
		seen     = `{type: Resolved, status: "True", observedGeneration: 2}`
		notFound = `{type: Resolved, status: "False", reason: SandboxConfigNotFound, message: none is named small, observedGeneration: %d}`
	)
	nothing := func(*Input) {}
	noDeployment := func(in *Input) { in.Pool.Deployments, in.Pods = nil, nil }
	mountsKVM := func(in *Input) {
		in.Pool.Deployments[0].Spec.Template.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/dev/kvm"}}}}
	}
	for name, c := range map[string]struct {
		resolved string
		change   func(*Input)
		ready    bool
		updated  int32
		problem  string
	}{
		"followed":                    {"", nothing, true, 1, ""},
		"followed and resolved":       {seen, nothing, true, 1, ""},
		"the cache lacks the write":   {"", func(in *Input) { in.Outcome.ScaleTarget.Generation = 3 }, false, 0, ""},
		"just applied":                {"", func(in *Input) { noDeployment(in); in.FirstSeen = now }, false, 0, ""},
		"never followed":              {"", noDeployment, false, 0, "NoController: The ate.dev WorkerPool is applied, and it has no Deployment"},
		"another image":               {seen, func(in *Input) { in.Pool.Deployments[0].Spec.Template.Spec.Containers[0].Image = "x" }, false, 0, "in the image"},
		"another count":               {"", func(in *Input) { in.Spec.Replicas = 2 }, false, 1, "in replicas"},
		"an earlier class":            {"", mountsKVM, false, 0, "earlier value of the sandbox class"},
		"a leftover, just observed":   {seen, func(in *Input) { mountsKVM(in); in.FirstSeen = now }, false, 0, ""},
		"a leftover that is meant":    {seen, mountsKVM, true, 1, ""},
		"new and unresolved":          {fmt.Sprintf(notFound, 2), noDeployment, false, 0, "SandboxConfigNotFound: Substrate has no SandboxConfig for the pool: none is named small"},
		"running and unresolved":      {fmt.Sprintf(notFound, 2), nothing, false, 1, "SandboxConfigNotFound"},
		"unresolved before this edit": {fmt.Sprintf(notFound, 1), nothing, false, 1, "NoController"},
		"beside an earlier Deployment": {"", func(in *Input) {
			earlier := *in.Pool.Deployments[0].DeepCopy()
			earlier.Name, earlier.CreationTimestamp = "w-deployment", metav1.Time{}
			in.Pool.Deployments, in.Pods = append([]appsv1.Deployment{earlier}, in.Pool.Deployments...), append(in.Pods, pod(t, "b", "", ready))
		}, false, 1, "StaleDeployment: Substrate now runs the pool as Deployment w, and has left w-deployment running"},
	} {
		in := nativePool(t, c.resolved)
		c.change(&in)
		state, _ := State(in)
		var problems string
		for _, p := range state.Problems {
			problems += p.Reason + ": " + p.Message
		}
		if state.Ready != c.ready || state.UpdatedReplicas != c.updated || !strings.Contains(problems, c.problem) || len(state.Problems) != min(1, len(c.problem)) {
			t.Errorf("%s: ready %t, %d updated, problems %q", name, state.Ready, state.UpdatedReplicas, problems)
		}
	}
}
