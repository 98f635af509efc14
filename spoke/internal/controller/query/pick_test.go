package query

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func parsePod(t *testing.T, manifest string) corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(manifest), &pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

const (
	ready     = `conditions: [{type: Ready, status: "True"}]`
	lastCrash = `lastState: {terminated: {exitCode: 1, containerID: old}}`
)

func TestTheMostTroubledPodWithALogIsPicked(t *testing.T) {
	var pods []corev1.Pod
	for i, status := range []string{
		`phase: Pending`,
		`phase: Failed, containerStatuses: [{state: {terminated: {exitCode: 137}}, ` + lastCrash + `}]`,
		`phase: Running, ` + ready,
		`phase: Running, ` + ready + `, containerStatuses: [{ready: true, ` + lastCrash + `}]`,
		`phase: Running, containerStatuses: [{state: {running: {}}}]`,
		`phase: Pending, initContainerStatuses: [{` + lastCrash + `}]`,
	} {
		pods = append(pods, parsePod(t, fmt.Sprintf("{metadata: {name: p%d}, status: {%s}}", i, status)))
		if got := pickPod(pods, false).Name; got != pods[i].Name {
			t.Errorf("%s is preferred to %s", got, status)
		}
	}
	if got := pickPod(pods[:5], true).Name; got != "p3" {
		t.Errorf("for a previous log, got %s", got)
	}
}

func TestPickContainer(t *testing.T) {
	for name, tc := range map[string]struct {
		metadata, status string
		selection        v1alpha1.LogSelection
		want             string
	}{
		"the first":            {want: "app"},
		"the pod's default":    {metadata: "annotations: {" + annotationDefaultContainer + ": proxy}", want: "proxy"},
		"one that crashes":     {status: "initContainerStatuses: [{name: setup, " + lastCrash + "}]", want: "setup"},
		"one that has crashed": {status: "containerStatuses: [{name: proxy, ready: true, " + lastCrash + "}]", selection: v1alpha1.LogSelection{Previous: true}, want: "proxy"},
		"the one named":        {status: "initContainerStatuses: [{name: setup, " + lastCrash + "}]", selection: v1alpha1.LogSelection{Container: "proxy"}, want: "proxy"},
		"an unknown one":       {selection: v1alpha1.LogSelection{Container: "x"}},
	} {
		pod := parsePod(t, fmt.Sprintf("{metadata: {%s}, spec: {initContainers: [{name: setup}], containers: [{name: app}, {name: proxy}]}, status: {%s}}", tc.metadata, tc.status))
		if got, err := pickContainer(&pod, tc.selection); got.Name != tc.want || (err != nil) != (tc.want == "") {
			t.Errorf("%s: got %q and %v", name, got.Name, err)
		}
	}
}

func TestARunKeepsItsIDAsItBecomesThePreviousOne(t *testing.T) {
	for status, want := range map[string][]run{
		`containerID: old, state: {running: {}}`:               {{id: "/old"}},
		`containerID: old, state: {terminated: {exitCode: 1}}`: {{id: "/old", ended: true}},
		`containerID: old, state: {waiting: {}}, ` + lastCrash: {{id: "/old", previous: true, ended: true}},
		`containerID: new, state: {running: {}}, ` + lastCrash: {{id: "/new"}, {id: "/old", previous: true, ended: true}},
		`state: {waiting: {reason: ImagePullBackOff}}`:         nil,
	} {
		pod := parsePod(t, "status: {containerStatuses: [{"+status+"}]}")
		if got := runsOf(&pod, pod.Status.ContainerStatuses[0]); !slices.Equal(got, want) {
			t.Errorf("%s: got %v", status, got)
		}
	}
}
