package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
	"github.com/flotilla-fleet/flotilla/test/ytproxy"
)

// ytToken is the one that "standin ytproxy" accepts.
const ytToken = "secret-token"

// ytEnv has the double of YTsaurus on eu-1. Pods on other spokes have no route to it.
type ytEnv struct {
	*testEnv
	eu1      kubernetes.Interface
	proxyPod string
}

func newYtEnv(t *testing.T) *ytEnv {
	t.Helper()
	e := &ytEnv{testEnv: newEnv(t)}
	e.eu1 = kubernetes.NewForConfigOrDie(e.fleet.Spoke(eu1).Config)
	proxy := e.create("Runner", "proxy", "image: app:1, args: [ytproxy], "+onEU1)
	e.apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: yt, labels: {flotilla.dev/propagate: "true"}}, stringData: {token: %s}}
---
{kind: RemoteYtsaurus, metadata: {name: yt}, spec: {primaryMaster: {cellTag: 1, hostAddresses: [m]},
  httpProxy: {url: %q, tokenSecretName: yt, nodeHeartbeatSeconds: 1}}}`, ytToken, e.proxyURL()))
	proxy.awaitReady(shares{eu1: 1})
	e.proxyPod = proxy.pods(eu1)[0].Name
	return e
}

func (e *ytEnv) proxyURL() string { return "http://proxy." + e.ns + ".svc.cluster.local" }

// createNodes starts stand-ins for exec nodes on eu-1.
func (e *ytEnv) createNodes(name, spec string) workload {
	e.Helper()
	return e.create("RemoteExecNodes", name, fmt.Sprintf(`%s, %s, %s, coreImage: app:1, readinessProbeParams: {periodSeconds: 2},
  entrypointWrapper: [bash, -c, 'STANDIN_YTSAURUS=$0 exec "$@"', %q]`, execNodes, onEU1, spec, e.proxyURL()))
}

// control sends one of the commands in test/fleet/standin/ytsaurus.go.
func (e *ytEnv) control(command, argument string) (report ytproxy.Report, err error) {
	body, err := e.eu1.CoreV1().Pods(e.ns).ProxyGet("http", e.proxyPod, "80", "control/"+command+"/"+argument, nil).DoRaw(e.ctx)
	if err == nil {
		err = json.Unmarshal(body, &report)
	}
	return report, err
}

func (e *ytEnv) mustControl(command, argument string) ytproxy.Report {
	e.Helper()
	report, err := e.control(command, argument)
	e.Must(err)
	return report
}

func (e *ytEnv) startJob(pod corev1.Pod) {
	e.Helper()
	e.Eventually(pod.Name+" takes a job", func() error {
		_, err := e.control("job", nodeAddress(pod))
		return err
	})
}

// awaitEvent waits for an event about the pod, and checks that no event has the token.
func (e *ytEnv) awaitEvent(pod corev1.Pod, parts ...string) {
	e.Helper()
	e.Eventually(pod.Name+" has its event", func() error {
		var events corev1.EventList
		e.Must(e.spoke(eu1).List(e.ctx, &events, client.InNamespace(e.ns), client.MatchingFields{"involvedObject.name": pod.Name}))
		var all strings.Builder
		for _, event := range events.Items {
			all.WriteString(event.Message + "\n")
		}
		e.Must(check.Equal(strings.Contains(all.String(), ytToken), false))
		return check.Contains(all.String(), parts...)
	})
}

func (e *ytEnv) awaitGone(pod corev1.Pod) {
	e.Helper()
	e.Eventually(pod.Name+" is gone", func() error {
		now := &corev1.Pod{}
		if err := e.absent(e.spoke(eu1), pod.Name, now); now.UID == pod.UID || now.UID == "" {
			return err
		}
		return nil
	})
}

func nodeAddress(pod corev1.Pod) string {
	return fmt.Sprintf("%s.%s.%s.svc.cluster.local:9029", pod.Name, pod.Spec.Subdomain, pod.Namespace)
}

func TestOnKindExecNodesRegisterAndDrain(t *testing.T) {
	needsKind(t)
	t.Parallel()
	e := newYtEnv(t)

	t.Log("A node that answers its probe is unready until it is online.")
	e.mustControl("fault", string(ytproxy.NoRoute))
	nodes := e.createNodes("nodes", "instanceCount: 2")
	moving := e.createNodes("moving", "instanceCount: 1, terminationGracePeriodSeconds: 28")
	e.Eventually("there are pods", func() error { return check.Equal(len(nodes.pods(eu1)), 2) })
	first, second := nodes.pods(eu1)[0], nodes.pods(eu1)[1]
	e.awaitEvent(first, sidecar.NotRegistered)
	e.Eventually("only the sidecar is unready", func() error {
		status := nodes.pods(eu1)[0].Status
		if len(status.ContainerStatuses) == 0 || len(status.InitContainerStatuses) < 3 {
			return errors.New("the kubelet hasn't reported on the containers yet")
		}
		return errors.Join(check.Equal(status.ContainerStatuses[0].Ready, true), check.Equal(status.InitContainerStatuses[2].Ready, false))
	})
	e.mustControl("fault", "healthy")
	moving.awaitReady(shares{eu1: 1})
	// The problem takes a minute to show, so the move starts now.
	staying := moving.pods(eu1)[0]
	moving.edit("placement: {clusterNames: [eu-2]}")
	nodes.awaitReady(shares{eu1: 2})

	t.Log("Stopping nodes outlive their jobs. Only a record with an administrator's request stays.")
	e.startJob(first)
	e.startJob(second)
	held := e.mustControl("hold", nodeAddress(first)).Requests
	nodes.edit("instanceCount: 1")
	e.Must(e.spoke(eu1).Delete(e.ctx, &first))
	e.awaitGone(second)
	e.awaitGone(first)
	drained := ytproxy.History{Added: 1, Ended: 1}
	e.Must(check.Equal(e.mustControl("report", nodeAddress(second)), ytproxy.Report{History: drained}))

	t.Log("A restarted node takes jobs again.")
	e.startJob(first)
	nodes.awaitReady(shares{eu1: 1})
	e.Must(check.Equal(e.mustControl("report", nodeAddress(first)), ytproxy.Report{State: "online", Requests: held, History: drained}))

	t.Log("A move onto a cluster whose node can't register removes nothing.")
	e.mustControl("fault", string(ytproxy.TokensRevoked))
	moving.awaitProblem(eu2, v1alpha1.ProblemNotRegistered, e.proxyURL()+" can't be reached")
	var uids []types.UID
	for _, pod := range moving.pods(eu1) {
		uids = append(uids, pod.UID)
	}
	e.Must(check.Equal(uids, []types.UID{staying.UID}))

	t.Log("While the proxy refuses the token, a stopping node says so and ends, and a running node stays ready.")
	e.Must(e.spoke(eu1).Delete(e.ctx, &staying))
	e.awaitEvent(staying, sidecar.DrainFailed, "refuses the token")
	moving.awaitEvent(v1alpha1.ProblemDrainFailed, "refuses the token")
	e.awaitGone(staying)
	e.Eventually("the running node has been refused too", func() error {
		log := e.kubectl("logs", "--context", eu1, first.Name, "--container", sidecar.Container)
		e.Must(check.Equal(strings.Contains(log, ytToken), false))
		return check.Contains(log, "refuses the token")
	})
	e.Must(check.Equal(nodes.get().FleetStatus().ReadyReplicas, 1))
	e.mustControl("fault", "healthy")
}
