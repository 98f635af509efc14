package render

import (
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Merge returns a new map with the entries of all, or nil if there are none. A later map overrides an earlier map.
func Merge(all ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, m := range all {
		maps.Copy(merged, m)
	}
	if len(merged) == 0 {
		return nil
	}
	return merged
}

// Selector returns the kind's own label, set to the workload's name, plus Flotilla's pod labels.
// Those keep the pods of different kinds apart.
func (c Context) Selector(label string) map[string]string {
	return Merge(map[string]string{label: c.Workload.Name}, names.PodLabels(c.Workload))
}

// Deployment returns a Deployment of pod with that selector. The agent sets its replicas.
func (c Context) Deployment(name string, selector map[string]string, pod corev1.PodSpec) *appsv1.Deployment {
	return &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Workload.Namespace, Name: name},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: maps.Clone(selector)},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(selector)}, Spec: pod},
		},
	}
}

// Service is the workload's ClusterIP Service.
func (c Context) Service(selector map[string]string, ports ...corev1.ServicePort) *corev1.Service {
	return &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Workload.Namespace, Name: serviceName(c.Workload.Name)},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeClusterIP, Selector: maps.Clone(selector), Ports: ports},
	}
}

// serviceName returns the workload's name if that is valid for a Service. Otherwise it derives a name
// with no dot and no leading digit.
func serviceName(workload string) string {
	if len(validation.IsDNS1035Label(workload)) == 0 {
		return workload
	}
	name := strings.ReplaceAll(workload, ".", "-")
	if name < "a" {
		name = "svc-" + name
	}
	// The hash keeps a.b apart from a-b.
	return names.Shorten(name+"-"+names.Hash(8, workload), validation.DNS1035LabelMaxLength)
}

// MarkRestart annotates the pod templates of typed objects, so that each restart replaces their pods.
// The key isn't kubectl's: the agent would then own that key, and undo a restart by the spoke's owner.
func (c Context) MarkRestart(objects []Object) {
	for _, o := range objects {
		if t := PodTemplate(o); t != nil && c.RestartedAt != "" {
			t.Annotations = Merge(t.Annotations, map[string]string{v1alpha1.AnnotationRestartedAt: c.RestartedAt})
		}
	}
}

// PodTemplate returns the template inside o, or nil if o has none.
func PodTemplate(o runtime.Object) *corev1.PodTemplateSpec {
	switch o := o.(type) {
	case *appsv1.Deployment:
		return &o.Spec.Template
	case *appsv1.StatefulSet:
		return &o.Spec.Template
	}
	return nil
}
