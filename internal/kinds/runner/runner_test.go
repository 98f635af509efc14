package runner_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

func renderCI(f v1alpha1.RunnerFields) (render.Output, error) {
	return kindtest.Validated("Runner", f, kindtest.Context("Runner", "ci"))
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

func TestEveryFieldHasEffect(t *testing.T) {
	kindtest.EveryFieldHasEffect(t, kindtest.Fields[v1alpha1.RunnerFields]{
		Render: renderCI,
		Bases: kindtest.Parse[[]v1alpha1.RunnerFields](t, `[{image: r}, {image: r,
			volumes: [{name: v}, {name: vx}], volumeMounts: [{name: v, mountPath: /v}],
			initContainers: [{name: i, image: i, restartPolicy: Always, volumeMounts: [{name: v, mountPath: /v}], volumeDevices: [{name: v, devicePath: /d}]}]},
			{image: r, volumes: [{name: v}]}]`),
		NoEffect: map[string]string{"resources.claims": "refused", "initContainers.resources.claims": "refused"},
	})
}

func TestFieldsReachTheContainerOrThePod(t *testing.T) {
	const (
		container = `volumeMounts: [{name: work, mountPath: /work}], securityContext: {runAsUser: 1}, lifecycle: {preStop: {sleep: {seconds: 30}}}`
		pod       = `volumes: [{name: work, emptyDir: {}}], priorityClassName: ci,
			affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}`
	)
	out := kindtest.Render(t, renderCI, `{image: r, port: 0, podSecurityContext: {fsGroup: 2},
		initContainers: [{name: cache, image: c, restartPolicy: Always, ports: [{containerPort: 81}]}], `+container+`, `+pod+`}`)
	kindtest.Equal(t, kindtest.Object[*appsv1.Deployment](t, out).Spec.Template.Spec, `{securityContext: {fsGroup: 2},
		initContainers: [{name: cache, image: c, restartPolicy: Always, ports: [{containerPort: 81, protocol: TCP}]}],
		containers: [{name: runtime, image: r, imagePullPolicy: IfNotPresent, terminationMessagePolicy: FallbackToLogsOnError, `+container+`}], `+pod+`}`)
}

func TestErrorsNameTheirField(t *testing.T) {
	const volume = `volumes: [{name: v}], `
	for _, c := range []struct{ fields, want string }{
		{`volumes: [{name: My_Volume}]`, `spec.volumes[My_Volume].name: Invalid`},
		{`volumes: [{name: v}, {name: v}]`, `spec.volumes[1]: Duplicate value: "v"`},
		{`volumes: [{name: v, emptyDir: {}, hostPath: {path: /v}}]`, `spec.volumes[v]: Forbidden: a volume has only one source`},
		{`volumeMounts: [{name: v, mountPath: /v}]`, `spec.volumeMounts[/v].name: Invalid value: "v": spec.volumes has no volume`},
		{volume + `volumeMounts: [{name: v}]`, `spec.volumeMounts[].mountPath: Required`},
		{volume + `volumeMounts: [{name: v, mountPath: /v}, {name: v, mountPath: /v}]`, `spec.volumeMounts[1]: Duplicate value: "/v"`},
		{volume + `volumeMounts: [{name: v, mountPath: /v, subPath: /a}]`, `spec.volumeMounts[/v].subPath`},
		{volume + `volumeMounts: [{name: v, mountPath: /v, subPath: a/../..}]`, `spec.volumeMounts[/v].subPath`},
		{volume + `volumeMounts: [{name: v, mountPath: /v, mountPropagation: Bidirectional}]`, `spec.volumeMounts[/v].mountPropagation`},
		{`initContainers: [{name: a}]`, `spec.initContainers: Required value: every container needs an image, and a has none`},
		{`initContainers: [{image: i}]`, `spec.initContainers[].name: Invalid`},
		{`initContainers: [{name: runtime, image: i}]`, `spec.initContainers: Invalid value: the name runtime is the main container's`},
		{`initContainers: [{name: a, image: i}, {name: a, image: i}]`, `spec.initContainers[1]: Duplicate value: "a"`},
		{`initContainers: [{name: a, image: i, readinessProbe: {}}]`, `spec.initContainers[a].restartPolicy: Required`},
		{`initContainers: [{name: a, image: i, volumeMounts: [{name: v, mountPath: /v}]}]`, `spec.initContainers[a].volumeMounts[/v].name`},
		{`initContainers: [{name: a, image: i, volumeDevices: [{name: v, devicePath: /v}]}]`, `spec.initContainers[a].volumeDevices[/v].name`},
		{`initContainers: [{name: a, image: i, resources: {claims: [{name: gpu}]}}]`, `spec.initContainers[a].resources.claims: Forbidden`},
		{`resources: {claims: [{name: gpu}]}`, `spec.resources.claims: Forbidden`},
		{`securityContext: {privileged: true, allowPrivilegeEscalation: false}`, `spec.securityContext.allowPrivilegeEscalation`},
		{`lifecycle: {postStart: {}}`, `spec.lifecycle.postStart: Required`},
		{`lifecycle: {preStop: {exec: {}, sleep: {seconds: 1}}}`, `spec.lifecycle.preStop: Forbidden`},
		{`lifecycle: {preStop: {sleep: {seconds: 31}}}`, `spec.lifecycle.preStop.sleep.seconds: Invalid value: 31: must be from 0 to terminationGracePeriodSeconds, which is 30`},
		{`priorityClassName: High`, `spec.priorityClassName: Invalid`},
	} {
		_, err := renderCI(kindtest.Parse[v1alpha1.RunnerFields](t, `{image: r, `+c.fields+`}`))
		if err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", c.fields, err, c.want)
		}
	}
	kindtest.Render(t, renderCI, `{image: r, terminationGracePeriodSeconds: 3600, lifecycle: {preStop: {sleep: {seconds: 3600}}},
		securityContext: {privileged: true}, `+volume+`volumeMounts: [{name: v, mountPath: /v, subPath: a..b, mountPropagation: Bidirectional}]}`)
}
