package clustercache

import (
	"testing"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestWhichReportsReachPlansAtOnce(t *testing.T) {
	cordon := func(s *v1alpha1.RemoteClusterStatus) { s.NodeLabels.Sets[0].Schedulable = false }
	for name, tc := range map[string]struct {
		edit                      func(*v1alpha1.RemoteClusterStatus)
		autoscaled, labels, quota bool
	}{
		"the last node fills up":         {edit: func(s *v1alpha1.RemoteClusterStatus) { s.NodeShapes = nil }},
		"a pool is cordoned":             {edit: cordon, labels: true},
		"an autoscaled pool is cordoned": {edit: cordon, autoscaled: true},
		"a node joins":                   {edit: func(s *v1alpha1.RemoteClusterStatus) { s.Nodes++ }, quota: true},
		"an orphan starts a pod":         {edit: func(s *v1alpha1.RemoteClusterStatus) { s.OrphanRequests[0].Requests.Pods++ }, quota: true},
	} {
		labels := []v1alpha1.NodeLabel{{Key: "gpu", Value: "a100"}}
		before := &v1alpha1.RemoteCluster{Spec: v1alpha1.RemoteClusterSpec{Autoscaled: tc.autoscaled}}
		before.Status.Capacity = v1alpha1.Capacity{
			NodeShapes:     []v1alpha1.NodeShape{{Nodes: 1, Labels: labels}},
			NodeLabels:     v1alpha1.NodeLabelReport{Keys: []string{"gpu"}, Sets: []v1alpha1.NodeLabelSet{{Labels: labels, Schedulable: true}}},
			OrphanRequests: []v1alpha1.NamespaceRequests{{Namespace: "team"}},
		}
		after := before.DeepCopy()
		tc.edit(&after.Status)
		if c := ChangeOf(before, after); c.NodeLabels != tc.labels || c.QuotaInputs != tc.quota || c.invalidatesFleet != (tc.labels || tc.quota) || c.State {
			t.Errorf("%s: the change is %+v", name, c)
		}
	}
}
