package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

func TestOnKindARunnerRespondsThroughItsService(t *testing.T) {
	needsKind(t)
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "web", "image: app:1, port: 8080, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	// kube-proxy and the DNS server learn of a pod after it turns ready.
	e.Eventually("the Service responds", func() error {
		response, err := w.exec(eu1, "/standin", "get", "http://web."+e.ns+".svc.cluster.local:8080")
		return errors.Join(err, check.Equal(strings.TrimSpace(response), w.pods(eu1)[0].Name))
	})
}

func TestOnKindAnExecNodeSeesItsSubstitutedConfig(t *testing.T) {
	needsKind(t)
	t.Parallel()
	e := newEnv(t)
	e.apply(ytsaurus)
	w := e.create("RemoteExecNodes", "nodes", execNodes+", coreImage: app:1, instanceCount: 1, placement: {clusterNames: [eu-2]}")
	w.awaitReady(shares{eu2: 1})
	pod := w.pods(eu2)[0]
	exits := map[string]int32{}
	for _, c := range pod.Status.InitContainerStatuses {
		exits[c.Name] = c.State.Terminated.ExitCode + c.RestartCount
	}
	e.Must(check.Equal(exits, map[string]int32{"prepare-locations": 0, "postprocess-config": 0}))

	command := pod.Spec.Containers[0].Command
	config, err := w.exec(eu2, "bash", "-c", `[[ -d /yt/cache && -d /yt/slots ]] && cat "$0"`, command[len(command)-1])
	e.Must(err, check.Contains(config, `"`+pod.Name+`"`, `"`+e.ns+`"`, "ms-0.example.com"))
	if strings.Contains(config, "{K8S_") || strings.Contains(config, "{POD_") {
		t.Errorf("a placeholder is left in:\n%s", config)
	}
}

func TestOnKindACrashShowsItsCodeAndLastLine(t *testing.T) {
	needsKind(t)
	t.Parallel()
	e := newEnv(t)
	const lastLine = "fatal: the licence has expired"
	w := e.create("Runner", "w", fmt.Sprintf("image: app:1, args: [crash, %q], %s", lastLine, onEU1))
	w.awaitProblem(eu1, "CrashLoopBackOff", "exited with code 42", lastLine)
	e.Must(check.ContainsWords(e.kubectl("describe", "runner", "w"), "exited with code 42", lastLine))

	w.edit("args: null")
	e.Must(check.Equal(w.awaitReady(shares{eu1: 1}).Problems, nil))
}

// The simulated kubelet says what we expect a kubelet to say. These are the words of a real one.
func TestOnKindAKubeletsComplaintsReachTheHub(t *testing.T) {
	needsKind(t)
	t.Parallel()
	for name, c := range map[string]struct{ container, pod, reason, says string }{
		"failed pull": {
			container: "image: " + missingImage,
			reason:    "ImagePullBackOff", says: "connection refused",
		},
		"image not on the node": {
			container: "image: app:3, imagePullPolicy: Never",
			reason:    "ErrImageNeverPull", says: "app:3",
		},
		"no such program": {
			container: "image: app:1, command: [/nothing]",
			reason:    "CrashLoopBackOff", says: "/nothing",
		},
		"secret in a variable": {
			container: "image: app:1, envFrom: [{secretRef: {name: key}}]",
			reason:    v1alpha1.ProblemMissingConfig, says: `secret "key" not found`,
		},
		"config in a volume": {
			container: "image: app:1, volumeMounts: [{name: v, mountPath: /v}]", pod: "volumes: [{name: v, configMap: {name: settings}}]",
			reason: v1alpha1.ProblemMissingConfig, says: `configmap "settings" not found`,
		},
		"failed init container": {
			container: "image: app:1", pod: "initContainers: [{name: first, image: app:1, args: [crash, x]}]",
			reason: "CrashLoopBackOff", says: "Container first exited with code 42",
		},
		"failed liveness probe": {
			container: "image: app:1, readinessProbe: {tcpSocket: {port: 1}}, livenessProbe: {tcpSocket: {port: 2}, periodSeconds: 1}",
			reason:    "CrashLoopBackOff", says: "Liveness probe failed",
		},
		"readiness gate": {
			container: "image: app:1", pod: "readinessGates: [{conditionType: example.com/registered}]",
			reason: v1alpha1.ProblemReadinessGatesNotReady, says: "example.com/registered",
		},
		"failed readiness probe": {
			container: "image: app:1, readinessProbe: {tcpSocket: {port: 1}}",
			reason:    "Unhealthy", says: "Readiness probe failed",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnv(t)
			w := e.create("PodSpecWorkload", "w", fmt.Sprintf("placement: {clusterNames: [us-1]}, podSpec: {containers: [{name: c, %s}], %s}", c.container, c.pod))
			e.Eventually("there is a pod", func() error { return check.Equal(len(w.pods(us1)), 1) })
			w.awaitProblem(us1, c.reason, c.says)
		})
	}
}

func TestOnKindAnEvictionReachesTheHub(t *testing.T) {
	needsKind(t)
	t.Parallel()
	// Any pod uses more than one byte, if only for its /etc/hosts.
	const pod = `{containers: [{name: c, image: app:1, resources: {limits: {ephemeral-storage: 1}}}]}`
	e := newEnv(t)
	w := e.create("PodSpecWorkload", "w", onEU1+", podSpec: "+pod)
	// A StatefulSet deletes an evicted pod at once.
	set := e.create("ManifestWorkload", "set", onEU1+`, divide: statefulset.apps/set, objects: {statefulset.apps/set: {
		apiVersion: apps/v1, kind: StatefulSet, metadata: {name: set},
		spec: {selector: {matchLabels: {app: set}}, template: {metadata: {labels: {app: set}}, spec: `+pod+`}}}}`)
	w.awaitProblem(eu1, v1alpha1.ProblemStorageLimitExceeded, "ephemeral")
	set.awaitProblem(eu1, v1alpha1.ProblemStorageLimitExceeded, "ephemeral")

	w.edit("podSpec: {containers: [{name: c, image: app:1}]}")
	w.await("is ready beside its evicted pods", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(hasCondition(status.Conditions, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonReady), check.Equal(status.Problems, nil))
	})
}

func TestOnKindFlotillasPodsAreReadyAndRestricted(t *testing.T) {
	needsKind(t)
	e := newSerialEnv(t)
	for _, c := range e.fleet.Clusters() {
		namespace := &corev1.Namespace{}
		name := names.AgentNamespace
		if c == &e.fleet.Hub.Cluster {
			name = names.HubNamespace
		}
		e.Must(c.Client.Get(e.ctx, client.ObjectKey{Name: name}, namespace))
		e.Must(check.Equal(namespace.Labels["pod-security.kubernetes.io/enforce"], "restricted"))
		_, err := e.fleet.Kubectl(e.ctx, "", "wait", "--context", c.Name, "--namespace", name, "--for=condition=Ready", "--timeout=90s", "--all", "pods")
		e.Must(err)
	}
}
