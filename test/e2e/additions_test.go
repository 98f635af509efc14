package e2e

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// awaitAddedFields waits until the status lists exactly those fields, each as "object: container field manager".
func (w workload) awaitAddedFields(want ...string) {
	w.env.Helper()
	w.await("lists the added fields", func(status *v1alpha1.FleetStatus) error {
		var got []string
		for _, f := range status.AddedFields {
			got = append(got, f.Object.Name+": "+strings.TrimSpace(f.Container+" "+f.Field+" "+f.Manager))
		}
		return check.Equal(got, want)
	})
}

// portsOn lists the ports of Service w and of Deployment w.
func (e *testEnv) portsOn(spoke string) (service, container map[string]int32) {
	e.Helper()
	service, container = map[string]int32{}, map[string]int32{}
	for _, port := range get[corev1.Service](e, e.spoke(spoke), "w").Spec.Ports {
		service[port.Name] = port.Port
	}
	for _, c := range get[appsv1.Deployment](e, e.spoke(spoke), "w").Spec.Template.Spec.Containers {
		for _, port := range c.Ports {
			container[port.Name] = port.ContainerPort
		}
	}
	return service, container
}

func TestAdditionsAreReportedAndYieldToTheSpec(t *testing.T) {
	t.Parallel()
	// Each function applies a Deployment w and a Service w, which have these ports.
	for kind, apply := range map[string]func(e *testEnv, ports string) workload{
		"PodSpecWorkload": func(e *testEnv, ports string) workload {
			e.apply(fmt.Sprintf("{kind: PodSpecWorkload, metadata: {name: w}, spec: {podSpec: {containers: [{name: c, image: v1, ports: [%s]}]}, servicePorts: Container, %s}}",
				ports, onEU1))
			return e.workload("PodSpecWorkload", "w")
		},
		"ManifestWorkload": func(e *testEnv, ports string) workload {
			return e.applyManifests("divide: deployment.apps/w, "+onEU1, strings.Replace(deployment("w", "v1"), "name: c,", "name: c, ports: ["+ports+"],", 1),
				objectYAML("v1 Service", "w", "selector: {app: w}, ports: ["+strings.ReplaceAll(ports, "containerPort", "port")+"]"))
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			e := newEnv(t)
			w := apply(e, "{name: http, containerPort: 80}")
			w.awaitReady(shares{eu1: 1})

			const byHand = `[{"name":"metrics","port":9090},{"name":"debug","port":6060}]`
			e.Must(e.spoke(eu1).Patch(e.ctx, get[corev1.Service](e, e.spoke(eu1), "w"),
				client.RawPatch(types.StrategicMergePatchType, []byte(`{"spec":{"ports":`+byHand+`}}`)), client.FieldOwner("someone")))
			e.editDeployment(`{"spec":{"template":{"spec":{"volumes":[{"name":"v","emptyDir":{}}],"containers":[
			  {"name":"c","command":["hunter2"],"env":[{"name":"hunter2"}],"ports":` + strings.ReplaceAll(byHand, `"port"`, `"containerPort"`) + `},
			  {"name":"proxy","image":"proxy","volumeMounts":[{"name":"v","mountPath":"/v"}]}]}}}}`)
			w.awaitAddedFields("w: c command someone", "w: c env someone", "w: c ports someone")
			status := w.awaitReady(shares{eu1: 1})
			shown := e.kubectl("flotilla", "status", "w")
			e.Must(check.Equal(status.Problems, nil), check.ContainsWords(shown, "command in container c of Deployment w, by someone, on eu-1"),
				check.Equal(strings.Contains(fmt.Sprint(shown, status, w.bundle(eu1).Status), "hunter2"), false))

			apply(e, "{name: http, containerPort: 80}, {name: metrics, containerPort: 9091}").awaitReady(shares{eu1: 1})
			want := map[string]int32{"http": 80, "metrics": 9091, "debug": 6060}
			service, container := e.portsOn(eu1)
			e.Must(check.Equal(service, want), check.Equal(container, want), check.Equal(len(get[appsv1.Deployment](e, e.spoke(eu1), "w").Spec.Template.Spec.Containers), 2))
			w.awaitAddedFields("w: c command someone", "w: c env someone", "w: c ports someone")

			e.editDeployment(`{"spec":{"template":{"spec":{"containers":[{"name":"c","command":null,"env":null,"ports":[{"containerPort":6060,"$patch":"delete"}]}]}}}}`)
			w.awaitAddedFields()
		})
	}
}
