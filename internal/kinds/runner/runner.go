// Package runner renders a Runner: a Deployment of one container, and its Service.
package runner

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/render"
)

const (
	// label holds the Runner's name. Upstream's holds its UID, which a rebuilt hub would change.
	label       = "cloudlab.training/runner"
	defaultPort = 80
)

// Render makes the objects of a Runner.
func Render(fields v1alpha1.RunnerFields, ctx render.Context) (render.Output, error) {
	f := fields.DeepCopy()
	if err := check(f); err != nil {
		return render.Output{}, err
	}
	selector := ctx.Selector(label)
	container := corev1.Container{
		Name:                     "runtime",
		Image:                    f.Image,
		ImagePullPolicy:          corev1.PullIfNotPresent,
		Command:                  f.Command,
		Args:                     f.Args,
		Env:                      f.Env,
		EnvFrom:                  f.EnvFrom,
		Resources:                f.Resources,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	var services []client.Object
	if port := ptr.Deref(f.Port, defaultPort); port != 0 {
		target := intstr.FromInt32(port)
		container.ReadinessProbe = &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: target}},
			PeriodSeconds: 5, TimeoutSeconds: 1, SuccessThreshold: 1, FailureThreshold: 3,
		}
		services = append(services, ctx.Service(selector,
			corev1.ServicePort{Name: "http", Protocol: corev1.ProtocolTCP, Port: port, TargetPort: target}))
	}
	deployment := ctx.Deployment(ctx.Workload.Name, selector, corev1.PodSpec{
		Containers:                    []corev1.Container{container},
		NodeSelector:                  f.NodeSelector,
		Tolerations:                   f.Tolerations,
		ServiceAccountName:            f.ServiceAccountName,
		ImagePullSecrets:              f.ImagePullSecrets,
		TerminationGracePeriodSeconds: f.TerminationGracePeriodSeconds,
	})
	return render.Output{Objects: append([]client.Object{deployment}, services...), ScaleTarget: deployment, Selector: selector}, nil
}

// check repeats the CRD's CEL rules, which the API server doesn't apply to an override.
func check(f *v1alpha1.RunnerFields) error {
	if len(f.Resources.Claims) > 0 {
		return field.Forbidden(field.NewPath("spec", "resources", "claims"), "a Runner has no resource claims; use a PodSpecWorkload")
	}
	return nil
}
