package runner_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/kinds/runner"
	"github.com/flotilla-fleet/flotilla/internal/render"
)

func renderCI(f v1alpha1.RunnerFields) (render.Output, error) {
	return runner.Render(f, kindtest.Context("Runner", "ci"))
}

func TestDefaults(t *testing.T) {
	out := kindtest.Render(t, renderCI, `image: runner:1`)
	kindtest.Equal(t, kindtest.Object[*appsv1.Deployment](t, out), `
apiVersion: apps/v1
kind: Deployment
metadata: {name: ci, namespace: team}
spec:
  selector:
    matchLabels: &labels {cloudlab.training/runner: ci, flotilla.dev/kind: Runner, flotilla.dev/name: ci}
  template:
    metadata: {labels: *labels}
    spec:
      containers:
        - name: runtime
          image: runner:1
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 5, timeoutSeconds: 1, successThreshold: 1, failureThreshold: 3}`)
	kindtest.Equal(t, kindtest.Object[*corev1.Service](t, out), `
apiVersion: v1
kind: Service
metadata: {name: ci, namespace: team}
spec:
  type: ClusterIP
  selector: {cloudlab.training/runner: ci, flotilla.dev/kind: Runner, flotilla.dev/name: ci}
  ports: [{name: http, protocol: TCP, port: 80, targetPort: 80}]`)
}

func TestPortReachesProbeAndService(t *testing.T) {
	out := kindtest.Render(t, renderCI, `{image: r, port: 9000}`)
	kindtest.Equal(t, kindtest.Object[*corev1.Service](t, out).Spec.Ports, `[{name: http, protocol: TCP, port: 9000, targetPort: 9000}]`)
	kindtest.Equal(t, render.PodTemplate(out.Objects[0]).Spec.Containers[0].ReadinessProbe.TCPSocket, `port: 9000`)
}

func TestPortZeroHasNeitherProbeNorService(t *testing.T) {
	out := kindtest.Render(t, renderCI, `{image: r, port: 0}`)
	if probe := render.PodTemplate(out.Objects[0]).Spec.Containers[0].ReadinessProbe; probe != nil || len(out.Objects) != 1 {
		t.Errorf("got probe %v and %d objects", probe, len(out.Objects))
	}
}

func TestEveryFieldCounts(t *testing.T) {
	kindtest.EveryFieldCounts(t, kindtest.Fields[v1alpha1.RunnerFields]{
		Render: renderCI,
		Bases:  []v1alpha1.RunnerFields{{Image: "r"}},
		Inert:  map[string]string{"resources.claims": "refused"},
	})
}
