package apply

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestWhenAnOldPodMayStopFirst(t *testing.T) {
	now := time.Unix(1e9, 0)
	const full, unmatched = "0/3 nodes are available: 3 Insufficient cpu.", "0/3 nodes are available: 3 had untolerated taint."
	for name, c := range map[string]struct {
		scheduler, template, liveHash string
		pending                       time.Duration
		autoscaled, quota             bool
		stops                         bool
		wait                          time.Duration
	}{
		"not at once":                     {scheduler: full, template: "new", wait: 3 * time.Minute},
		"not just before the wait ends":   {scheduler: full, template: "new", pending: 179 * time.Second, wait: time.Second},
		"as the wait ends":                {scheduler: full, template: "new", pending: 3 * time.Minute, stops: true},
		"for the update's next pod":       {scheduler: full, template: "new", liveHash: "h-crowded", stops: true},
		"not for the next update's":       {scheduler: full, template: "new", liveHash: "earlier-crowded", wait: 3 * time.Minute},
		"not for an old pod":              {scheduler: full, template: "old", pending: time.Hour},
		"not if no node matches":          {scheduler: unmatched, template: "new", pending: time.Hour},
		"not if autoscaled":               {scheduler: full, template: "new", pending: time.Hour, autoscaled: true},
		"no longer once autoscaled":       {scheduler: full, template: "new", liveHash: "h-crowded", autoscaled: true},
		"at once for a quota":             {quota: true, stops: true},
		"for a quota, even if autoscaled": {quota: true, autoscaled: true, stops: true},
	} {
		live := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{hashAnnotation: c.liveHash}}}
		if c.quota {
			live.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentReplicaFailure, Status: "True", Message: "exceeded quota: q"}}
		}
		o := &object{
			ObjectReference: v1alpha1.ObjectReference{APIVersion: "apps/v1", Kind: "Deployment"},
			isScaleTarget:   true, hash: "h", live: live, want: &unstructured.Unstructured{Object: map[string]any{}},
		}
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.AnnotationTemplateHash: c.template}}}
		pod.Status.Conditions = []corev1.PodCondition{{Reason: corev1.PodReasonUnschedulable, Message: c.scheduler, LastTransitionTime: metav1.NewTime(now.Add(-c.pending))}}
		spec := &v1alpha1.BundleSpec{Replicas: 1, Autoscaled: c.autoscaled}
		spec.Observe.TemplateHash = "new"

		wait := allowOneUnavailable([]*object{o}, []corev1.Pod{pod}, spec, now)
		if _, stops, _ := unstructured.NestedInt64(o.want.Object, "spec", "strategy", "rollingUpdate", "maxUnavailable"); stops != c.stops || wait != c.wait {
			t.Errorf("%s: stops is %t, and the wait is %s", name, stops, wait)
		}
	}
}
