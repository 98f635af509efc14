package cluster

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestMaintenanceConditionsAndTheirEvents(t *testing.T) {
	cordon := clusterv1.Taint{Key: v1alpha1.TaintCordon, Effect: clusterv1.TaintEffectNoSelectIfNew}
	drain := clusterv1.Taint{Key: v1alpha1.TaintDrain, Effect: clusterv1.TaintEffectNoSelect}
	bundleOf := func(kind string, remove bool) []v1alpha1.Bundle {
		return []v1alpha1.Bundle{{Spec: v1alpha1.BundleSpec{Workload: v1alpha1.WorkloadReference{Kind: kind}, Remove: remove}}}
	}
	// Each step starts from the conditions of the one before.
	rc := &v1alpha1.RemoteCluster{}
	for _, step := range []struct {
		name               string
		taints             []clusterv1.Taint
		bundles            []v1alpha1.Bundle
		conditions, events string
	}{
		{"another taint", []clusterv1.Taint{{Key: "gpu", Effect: clusterv1.TaintEffectNoSelect}}, nil, "", ""},
		{"a cordon", []clusterv1.Taint{cordon}, nil, "Cordoned=True", "Cordoned"},
		{"a drain too", []clusterv1.Taint{cordon, drain}, bundleOf("Runner", false), "Cordoned=True Drained=False", "Draining"},
		{"pods are stopping", []clusterv1.Taint{cordon, drain}, bundleOf("Runner", true), "Cordoned=True Drained=False", ""},
		{"only a watcher is left", []clusterv1.Taint{cordon, drain}, bundleOf("ResourceBundleState", false), "Cordoned=True Drained=True", "Drained"},
		{"uncordon", nil, nil, "Cordoned=False Drained=False", "Uncordoned Uncordoned"},
		{"nothing new", nil, nil, "Cordoned=False Drained=False", ""},
	} {
		before := rc.DeepCopy()
		rc.Spec.Taints = step.taints
		var conditions, events []string
		for _, c := range maintenanceConditions(rc, step.bundles, time.Now()) {
			meta.SetStatusCondition(&rc.Status.Conditions, c)
			conditions = append(conditions, c.Type+"="+string(c.Status))
		}
		for _, e := range eventsFor(before, rc) {
			events = append(events, e.reason)
		}
		if strings.Join(conditions, " ") != step.conditions || strings.Join(events, " ") != step.events {
			t.Errorf("%s: got conditions %q and events %q, want %q and %q", step.name, conditions, events, step.conditions, step.events)
		}
	}
}
