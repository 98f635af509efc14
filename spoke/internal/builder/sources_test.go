package builder

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

func TestADeploymentsProgressEnqueuesNothing(t *testing.T) {
	condition := func(kind appsv1.DeploymentConditionType) func(*appsv1.Deployment) {
		return func(d *appsv1.Deployment) {
			d.Status.Conditions = []appsv1.DeploymentCondition{{Type: kind, Status: corev1.ConditionTrue, Reason: "FailedCreate"}}
		}
	}
	for name, tc := range map[string]struct {
		edit    func(*appsv1.Deployment)
		changed bool
	}{
		"a replica is ready":    {func(d *appsv1.Deployment) { d.Status.ReadyReplicas++ }, false},
		"it is available":       {condition(appsv1.DeploymentAvailable), false},
		"it can't create a pod": {condition(appsv1.DeploymentReplicaFailure), true},
		"its spec is observed":  {func(d *appsv1.Deployment) { d.Status.ObservedGeneration++ }, true},
		"it was replaced":       {func(d *appsv1.Deployment) { d.UID = "another" }, true},
	} {
		before, after := &appsv1.Deployment{}, &appsv1.Deployment{}
		before.ResourceVersion, after.ResourceVersion = "1", "2"
		tc.edit(after)
		for _, d := range []*appsv1.Deployment{before, after} {
			if _, err := cache.Trim(d); err != nil {
				t.Fatal(err)
			}
		}
		if changed := !Unchanged[appsv1.Deployment](before, after); changed != tc.changed || before.ResourceVersion != "1" {
			t.Errorf("%s: changed is %t, and the cached version is now %s", name, changed, before.ResourceVersion)
		}
	}
}
