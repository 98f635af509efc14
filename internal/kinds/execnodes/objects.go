package execnodes

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/ytconfig"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// componentLabel is the YTsaurus operator's whole selector.
const componentLabel = "yt_component"

func labelValue(s string) string { return names.Shorten(s, validation.DNS1123LabelMaxLength) }

func (n nodeGroup) selector() map[string]string {
	selector := names.PodLabels(n.ctx.Workload)
	selector[componentLabel] = labelValue(n.ctx.Workload.Name + "-" + component + n.group())
	return selector
}

func (n nodeGroup) labels() map[string]string {
	return render.Merge(n.selector(), map[string]string{
		"ytsaurus.tech/cluster-name":  n.RemoteClusterSpec.Name,
		"app.kubernetes.io/name":      component,
		"app.kubernetes.io/component": labelValue(component + n.group()),
		"app.kubernetes.io/part-of":   labelValue("yt-" + n.RemoteClusterSpec.Name),
		v1alpha1.LabelManagedBy:       v1alpha1.ManagedBy,
	})
}

func (n nodeGroup) metadata(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:   n.ctx.Workload.Namespace,
		Name:        name,
		Labels:      n.labels(),
		Annotations: render.Merge(n.ExtraPodAnnotations),
	}
}

func (n nodeGroup) statefulSet(pod corev1.PodSpec) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"},
		ObjectMeta: n.metadata(n.names.statefulSet),
		Spec: appsv1.StatefulSetSpec{
			Selector:             &metav1.LabelSelector{MatchLabels: n.selector()},
			ServiceName:          n.names.headless,
			PodManagementPolicy:  appsv1.ParallelPodManagement,
			VolumeClaimTemplates: n.claimTemplates(),
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{
					Labels:      render.Merge(n.labels(), n.PodLabels),
					Annotations: render.Merge(n.ExtraPodAnnotations, n.PodAnnotations),
				},
				Spec: pod,
			},
		},
	}
}

func (n nodeGroup) claimTemplates() []corev1.PersistentVolumeClaim {
	var claims []corev1.PersistentVolumeClaim
	for _, t := range n.VolumeClaimTemplates {
		claims = append(claims, corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: t.Metadata.Name, Labels: t.Metadata.Labels, Annotations: t.Metadata.Annotations},
			Spec:       t.Spec,
		})
	}
	return claims
}

func (n nodeGroup) service(name string) *corev1.Service {
	return &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: n.metadata(name),
		Spec:       corev1.ServiceSpec{Selector: n.selector()},
	}
}

func (n nodeGroup) headlessService() *corev1.Service {
	s := n.service(n.names.headless)
	s.Spec.ClusterIP = corev1.ClusterIPNone
	// A node resolves its own name as it starts, long before it is ready.
	s.Spec.PublishNotReadyAddresses = true
	return s
}

func (n nodeGroup) monitoringService() *corev1.Service {
	s := n.service(n.names.monitoring)
	s.Labels["yt_metrics"], s.Annotations = "true", nil
	port := func(name string, port, target int32) corev1.ServicePort {
		return corev1.ServicePort{Name: name, Protocol: corev1.ProtocolTCP, Port: port, TargetPort: intstr.FromInt32(target)}
	}
	s.Spec.Ports = []corev1.ServicePort{port("ytsaurus-metrics", 10000, ytconfig.MonitoringPort(n.RemoteExecNodesFields))}
	if n.cri != nil && n.cri.MonitoringPort != 0 {
		s.Spec.Ports = append(s.Spec.Ports, port(criMetricsPort, 10026, n.cri.MonitoringPort))
	}
	return s
}
