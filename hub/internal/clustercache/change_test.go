package clustercache

import (
	"testing"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestWhichChangesInvalidateTheSnapshot(t *testing.T) {
	orphan := []v1alpha1.WorkloadReference{{Name: "web"}}
	for name, tc := range map[string]struct {
		orphans []v1alpha1.WorkloadReference
		edit    func(*v1alpha1.RemoteCluster)
		want    bool
	}{
		"a capacity report":              {nil, func(rc *v1alpha1.RemoteCluster) { rc.Status.Free.Pods++ }, false},
		"capacity beside an orphan":      {orphan, func(rc *v1alpha1.RemoteCluster) { rc.Status.Free.Pods++ }, true},
		"an orphan goes":                 {orphan, func(rc *v1alpha1.RemoteCluster) { rc.Status.Orphans = nil }, true},
		"a label":                        {nil, func(rc *v1alpha1.RemoteCluster) { rc.Labels = map[string]string{"a": ""} }, true},
		"a restore of another spec":      {nil, func(rc *v1alpha1.RemoteCluster) { rc.Spec.Autoscaled = true }, true},
		"another cluster under the name": {nil, func(rc *v1alpha1.RemoteCluster) { rc.UID = "new" }, true},
	} {
		before := &v1alpha1.RemoteCluster{}
		before.Status.Orphans = tc.orphans
		after := before.DeepCopy()
		tc.edit(after)
		if got := ChangeOf(before, after).invalidatesFleet; got != tc.want {
			t.Errorf("%s: invalidatesFleet is %t", name, got)
		}
	}
}
