package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/names"
)

func (w workload) configOn(spoke string) string {
	w.s.Helper()
	var list corev1.ConfigMapList
	w.s.must(w.s.spoke(spoke).List(w.s.ctx, &list, client.InNamespace(w.s.ns), client.MatchingLabels(names.PodLabels(w.ref()))))
	var all strings.Builder
	for _, m := range list.Items {
		all.WriteString(m.Data["ytserver-exec-node.yson"])
	}
	return all.String()
}

func TestExecNodesFollowTheirYtsaurus(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.create("RemoteExecNodes", "w", execNodes+", coreImage: v1, instanceCount: 3")
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonMissingInput, "RemoteYtsaurus "+s.ns+"/yt")
	s.apply(ytsaurus)
	s.must(is(w.awaitReady(oneEach).Conditions, v1alpha1.ConditionStalled, metav1.ConditionFalse, v1alpha1.ReasonReady))
	s.must(equal(get[v1alpha1.RemoteExecNodes](s, s.hub, "w").Status.ReleaseStatus, "Running"))

	old := w.podUIDs()
	yt := get[v1alpha1.RemoteYtsaurus](s, s.hub, "yt")
	s.patch(s.hub, yt, "{spec: {primaryMaster: {hostAddresses: [ms-1.example.com]}}}")
	for _, spoke := range s.fleet.SpokeNames() {
		s.eventually("the edit reaches "+spoke, func() error { return contains(w.configOn(spoke), "ms-1.example.com:9010") })
	}
	w.awaitReady(oneEach)
	for uid, pod := range w.podUIDs() {
		if old[uid] != "" {
			t.Errorf("%s still runs with the old config", pod)
		}
	}

	s.must(s.hub.Delete(s.ctx, yt))
	s.eventually("its deletion waits for its nodes", func() error {
		status := get[v1alpha1.RemoteYtsaurus](s, s.hub, "yt").Status
		return errors.Join(is(status.Conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonRemoving), equal(status.UsedBy, []string{"w"}))
	})
	w.awaitReady(oneEach)
	w.delete()
	s.eventually("it goes after them", func() error { return s.absent(s.hub, "yt", yt) })
}

func TestNoTwoExecNodesShareAnAddress(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.apply(ytsaurus)
	groups := []workload{
		s.create("RemoteExecNodes", "a", execNodes+", coreImage: v1, instanceCount: 3"),
		s.create("RemoteExecNodes", "b", execNodes+", coreImage: v1, instanceCount: 3"),
	}
	addresses := map[string]bool{}
	for _, w := range groups {
		for _, row := range w.awaitReady(oneEach).Clusters {
			for _, pod := range w.pods(row.Name) {
				address := fmt.Sprintf("%s.%s.%s.svc.cluster.local", pod.Spec.Hostname, pod.Spec.Subdomain, pod.Namespace)
				s.must(equal(address, pod.Name+"."+row.DNSSuffix))
				addresses[address] = true
			}
		}
	}
	s.must(equal(len(addresses), 6))
}

func TestExecNodesTakeNewVolumeClaims(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.apply(ytsaurus)
	w := s.create("RemoteExecNodes", "w", execNodes+", coreImage: v1, instanceCount: 2, "+onEU1)
	w.awaitReady(shares{eu1: 2})
	w.edit("volumeClaimTemplates: [{metadata: {name: spare}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]")
	w.awaitReady(shares{eu1: 2})
	for _, pod := range w.pods(eu1) {
		s.must(contains(fmt.Sprint(pod.Spec.Volumes), "spare-"+pod.Name))
	}
	var sets appsv1.StatefulSetList
	s.must(errors.Join(s.spoke(eu1).List(s.ctx, &sets, client.InNamespace(s.ns)), equal(len(sets.Items), 1)))
}

func TestTheOperatorsSamplesRun(t *testing.T) {
	t.Parallel()
	upstream := os.Getenv("FLOTILLA_UPSTREAM")
	if upstream == "" {
		t.Skip("FLOTILLA_UPSTREAM names no folder of upstream samples")
	}
	s := begin(t)
	for _, file := range []string{"remoteytsaurus.yaml", "remoteexecnodes.yaml"} {
		sample, err := os.ReadFile(filepath.Join(upstream, "ytsaurus", "samples", file))
		s.must(err)
		s.apply(strings.Replace(string(sample), "cluster.ytsaurus.tech/v1", v1alpha1.GroupVersion.String(), 1))
	}
	status := s.workload("RemoteExecNodes", "remote-exec-nodes").awaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonReady)
	s.must(equal(status.ReadyReplicas, 1))
}
