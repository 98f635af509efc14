package podspec_test

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/kinds/podspec"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

type fields = v1alpha1.PodSpecWorkloadFields

const onePort = `podSpec: {containers: [{name: app, image: app:1, ports: [{containerPort: 80}]}]}`

func renderWeb(f fields) (render.Output, error) {
	ctx := kindtest.Context("PodSpecWorkload", "web")
	ctx.Labels = map[string]string{"app": "shop", "component.oam.dev/name": "other"}
	ctx.Annotations = map[string]string{"scrape": "true"}
	return kindtest.Validated("PodSpecWorkload", f, ctx)
}

func TestMetadataReachesPodsAndTheSelectorWins(t *testing.T) {
	kindtest.Equal(t, kindtest.Object[*appsv1.Deployment](t, kindtest.Render(t, renderWeb, onePort)), `
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: team
  labels: {app: shop, component.oam.dev/name: other}
  annotations: {scrape: "true"}
spec:
  selector:
    matchLabels: {component.oam.dev/name: web, flotilla.dev/kind: PodSpecWorkload, flotilla.dev/name: web}
  template:
    metadata:
      labels: {app: shop, component.oam.dev/name: web, flotilla.dev/kind: PodSpecWorkload, flotilla.dev/name: web}
      annotations: {scrape: "true"}
    spec:
      containers: [{name: app, image: app:1, ports: [{containerPort: 80, protocol: TCP}]}]`)
}

func TestInputIsLeftAlone(t *testing.T) {
	f := kindtest.Parse[fields](t, onePort)
	if _, err := podspec.Render(f, render.Context{}); err != nil {
		t.Fatal(err)
	}
	kindtest.Equal(t, f, onePort)
}

func TestNoPortsNoService(t *testing.T) {
	if out := kindtest.Render(t, renderWeb, `podSpec: {containers: [{name: a, image: a}]}`); len(out.Objects) != 1 {
		t.Errorf("got %d objects", len(out.Objects))
	}
}

func TestServicePorts(t *testing.T) {
	for name, c := range map[string]struct{ numbering, first, second, want string }{
		"sequential across containers": {
			"Sequential", `{name: http, containerPort: 80}`, `{name: dns, containerPort: 53, protocol: UDP}`,
			`[{name: http, protocol: TCP, port: 8080, targetPort: 80}, {name: dns, protocol: UDP, port: 8081, targetPort: 53}]`,
		},
		"one number in two protocols": {
			"Container", `{containerPort: 53}`, `{containerPort: 53, protocol: UDP}`,
			`[{name: port-53, protocol: TCP, port: 53, targetPort: 53}, {name: port-53-2, protocol: UDP, port: 53, targetPort: 53}]`,
		},
		"one port declared twice": {
			"Container", `{name: a, containerPort: 80}`, `{name: b, containerPort: 80, protocol: TCP}`,
			`[{name: a, protocol: TCP, port: 80, targetPort: 80}]`,
		},
		"a repeated name": {
			"Container", `{name: http, containerPort: 80}`, `{name: http, containerPort: 81}`,
			`[{name: http, protocol: TCP, port: 80, targetPort: 80}, {name: port-81, protocol: TCP, port: 81, targetPort: 81}]`,
		},
		"a declared name goes before a made one": {
			"Container", `{containerPort: 80}`, `{name: port-80, containerPort: 81}`,
			`[{name: port-80-2, protocol: TCP, port: 80, targetPort: 80}, {name: port-80, protocol: TCP, port: 81, targetPort: 81}]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			out := kindtest.Render(t, renderWeb, `{servicePorts: `+c.numbering+`, podSpec: {containers: [
				{name: a, image: a, ports: [`+c.first+`]}, {name: b, image: b, ports: [`+c.second+`]}]}}`)
			kindtest.Equal(t, kindtest.Object[*corev1.Service](t, out).Spec.Ports, c.want)
		})
	}
}

func TestNamingPortsTakesLinearWork(t *testing.T) {
	const count = 2000
	f := kindtest.Parse[fields](t, onePort)
	f.PodSpec.Containers = slices.Repeat(f.PodSpec.Containers, count)
	var out render.Output
	// Every name that is tried is allocated.
	if allocations := testing.AllocsPerRun(1, func() { out, _ = podspec.Render(f, render.Context{}) }); allocations > 20*count {
		t.Errorf("%d ports took %.0f allocations", count, allocations)
	}
	kindtest.Equal(t, kindtest.Object[*corev1.Service](t, out).Spec.Ports[count-1].Name, `port-80-2000`)
}

func TestRefusals(t *testing.T) {
	const app = `containers: [{name: a, image: a}], `
	for pod, want := range map[string]string{
		`containers: []`:                         "spec.podSpec.containers:",
		`containers: [{name: a}]`:                "spec.podSpec.containers: Required value: every container needs an image, and a has none",
		app + `initContainers: [{name: i}]`:      "spec.podSpec.initContainers: Required value: every container needs an image, and i has none",
		app + `ephemeralContainers: [{name: e}]`: "spec.podSpec.ephemeralContainers:",
		app + `activeDeadlineSeconds: 5`:         "spec.podSpec.activeDeadlineSeconds:",
		app + `restartPolicy: Never`:             "spec.podSpec.restartPolicy:",
	} {
		if _, err := renderWeb(kindtest.Parse[fields](t, `podSpec: {`+pod+`}`)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", pod, err, want)
		}
	}
}

func TestEveryFieldHasEffect(t *testing.T) {
	base := kindtest.Parse[fields](t, onePort)
	base.PodSpec.InitContainers = []corev1.Container{{Name: "init", Image: "init:1"}}
	kindtest.EveryFieldHasEffect(t, kindtest.Fields[fields]{
		Render:   renderWeb,
		Bases:    []fields{base},
		Values:   map[string][]string{"servicePorts": {`"Container"`}, "podSpec.restartPolicy": {`"Always"`}},
		NoEffect: map[string]string{"podSpec.ephemeralContainers": "refused", "podSpec.activeDeadlineSeconds": "refused"},
	})
}
