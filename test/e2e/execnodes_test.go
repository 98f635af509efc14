package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

func (w workload) configOn(spoke string) string {
	w.env.Helper()
	var list corev1.ConfigMapList
	w.env.Must(w.env.spoke(spoke).List(w.env.ctx, &list, client.InNamespace(w.env.ns), client.MatchingLabels(names.PodLabels(w.ref()))))
	var all strings.Builder
	for _, m := range list.Items {
		all.WriteString(m.Data["ytserver-exec-node.yson"])
	}
	return all.String()
}

func TestExecNodesFollowTheirYtsaurus(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("RemoteExecNodes", "w", execNodes+", coreImage: v1, instanceCount: 3")
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonMissingInput, "RemoteYtsaurus "+e.ns+"/yt")
	e.apply(ytsaurus)
	e.Must(hasCondition(w.awaitReady(oneEach).Conditions, v1alpha1.ConditionStalled, metav1.ConditionFalse, v1alpha1.ReasonReady))
	e.Must(check.Equal(get[v1alpha1.RemoteExecNodes](e, e.hub, "w").Status.ReleaseStatus, "Running"))

	w.awaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonReady, "Registration with the masters isn't checked")

	old := w.requirePods()
	yt := get[v1alpha1.RemoteYtsaurus](e, e.hub, "yt")
	e.patch(e.hub, yt, "{spec: {primaryMaster: {hostAddresses: [ms-1.example.com]}}}")
	for _, spoke := range e.fleet.SpokeNames() {
		e.Eventually("the edit reaches "+spoke, func() error { return check.Contains(w.configOn(spoke), "ms-1.example.com:9010") })
	}
	w.awaitReady(oneEach)
	for uid, pod := range w.requirePods() {
		if old[uid] != "" {
			t.Errorf("%s still runs with the old config", pod)
		}
	}

	e.Must(e.hub.Delete(e.ctx, yt))
	e.Eventually("its deletion waits for its nodes", func() error {
		status := get[v1alpha1.RemoteYtsaurus](e, e.hub, "yt").Status
		return errors.Join(hasCondition(status.Conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonRemoving), check.Equal(status.UsedBy, []string{"w"}))
	})
	w.awaitReady(oneEach)
	w.delete()
	e.Eventually("it goes after them", func() error { return e.absent(e.hub, "yt", yt) })
}

func TestNoTwoExecNodesShareAnAddress(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.apply(ytsaurus)
	groups := []workload{
		e.create("RemoteExecNodes", "a", execNodes+", coreImage: v1, instanceCount: 3"),
		e.create("RemoteExecNodes", "b", execNodes+", coreImage: v1, instanceCount: 3"),
	}
	addresses := map[string]bool{}
	for _, w := range groups {
		for _, row := range w.awaitReady(oneEach).Clusters {
			for _, pod := range w.pods(row.Name) {
				address := fmt.Sprintf("%s.%s.%s.svc.cluster.local", pod.Spec.Hostname, pod.Spec.Subdomain, pod.Namespace)
				e.Must(check.Equal(address, pod.Name+"."+row.DNSSuffix))
				addresses[address] = true
			}
		}
	}
	e.Must(check.Equal(len(addresses), 6))
}

func TestTheOperatorsSamplesRun(t *testing.T) {
	t.Parallel()
	upstream := os.Getenv("FLOTILLA_UPSTREAM")
	if upstream == "" {
		t.Skip("FLOTILLA_UPSTREAM names no folder of upstream samples")
	}
	e := newEnv(t)
	for _, file := range []string{"remoteytsaurus.yaml", "remoteexecnodes.yaml"} {
		sample, err := os.ReadFile(filepath.Join(upstream, "ytsaurus", "samples", file))
		e.Must(err)
		e.apply(strings.Replace(string(sample), "cluster.ytsaurus.tech/v1", v1alpha1.GroupVersion.String(), 1))
	}
	status := e.workload("RemoteExecNodes", "remote-exec-nodes").awaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonReady)
	e.Must(check.Equal(status.ReadyReplicas, 1))
}
