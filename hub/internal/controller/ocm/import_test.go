package ocm

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestImportLeavesWhatAnAdministratorAdded(t *testing.T) {
	taint := func(key, value string) clusterv1.Taint {
		return clusterv1.Taint{Key: key, Value: value, Effect: clusterv1.TaintEffectNoSelect}
	}
	managed := func(labels map[string]string, taints ...clusterv1.Taint) *clusterv1.ManagedCluster {
		return &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: clusterv1.ManagedClusterSpec{Taints: taints}}
	}
	own := &v1alpha1.RemoteCluster{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"team": "a", v1alpha1.LabelCluster: "eu-1"}},
		Spec:       v1alpha1.RemoteClusterSpec{Taints: []clusterv1.Taint{taint(v1alpha1.TaintDrain, "")}},
	}
	source := managed(map[string]string{"gpu": "a100", v1alpha1.LabelCluster: "forged"},
		taint("repairs", "disk"), taint(clusterv1.ManagedClusterTaintUnreachable, ""), taint(v1alpha1.TaintDrain, "theirs"))

	followed := withImported(own, source)
	emptied := withImported(followed, managed(nil))
	for name, diff := range map[string]string{
		"labels":       cmp.Diff(map[string]string{"team": "a", v1alpha1.LabelCluster: "eu-1", "gpu": "a100"}, followed.Labels),
		"taints":       cmp.Diff([]clusterv1.Taint{taint(v1alpha1.TaintDrain, ""), taint("repairs", "disk")}, followed.Spec.Taints),
		"again":        cmp.Diff(followed, withImported(followed, source)),
		"labels after": cmp.Diff(own.Labels, emptied.Labels),
		"taints after": cmp.Diff(own.Spec.Taints, emptied.Spec.Taints),
	} {
		if diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
