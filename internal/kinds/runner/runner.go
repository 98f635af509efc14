// Package runner renders a Runner: a Deployment of one container, and its Service.
package runner

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

const (
	// label selects a Runner's pods. The controller of lab.cloudlab.training's Runner sets it to the UID.
	// A rebuilt hub would change the UID, so Flotilla sets it to the name.
	label         = "cloudlab.training/runner"
	containerName = "runtime"
	defaultPort   = 80
)

// Render makes the objects of a Runner.
func Render(fields v1alpha1.RunnerFields, ctx render.Context) (render.Output, error) {
	f := fields.DeepCopy()
	if err := check(f); err != nil {
		return render.Output{}, err
	}
	selector := ctx.Selector(label)
	container := mainContainer(f)
	var services []render.Object
	if port := ptr.Deref(f.Port, defaultPort); port != 0 {
		target := intstr.FromInt32(port)
		container.ReadinessProbe = &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: target}},
			PeriodSeconds: 5, TimeoutSeconds: 1, SuccessThreshold: 1, FailureThreshold: 3,
		}
		services = append(services, ctx.Service(selector,
			corev1.ServicePort{Name: "http", Protocol: corev1.ProtocolTCP, Port: port, TargetPort: target}))
	}
	render.DefaultProtocols(f.InitContainers)
	deployment := ctx.Deployment(ctx.Workload.Name, selector, corev1.PodSpec{
		InitContainers:                f.InitContainers,
		Containers:                    []corev1.Container{container},
		Volumes:                       f.Volumes,
		SecurityContext:               f.PodSecurityContext,
		Affinity:                      f.Affinity,
		PriorityClassName:             f.PriorityClassName,
		NodeSelector:                  f.NodeSelector,
		Tolerations:                   f.Tolerations,
		ServiceAccountName:            f.ServiceAccountName,
		ImagePullSecrets:              f.ImagePullSecrets,
		TerminationGracePeriodSeconds: f.TerminationGracePeriodSeconds,
	})
	out := render.Output{Objects: append([]render.Object{deployment}, services...), ScaleTarget: deployment, Selector: selector}
	return out.WithUpdateStrategy(f.UpdateStrategy), nil
}

// Images finds the images of the main container and the init containers.
func Images(part, _ map[string]any) []render.Image {
	return append(render.ImageField(part, containerName, "image"), render.ContainerImages(part)...)
}

func mainContainer(f *v1alpha1.RunnerFields) corev1.Container {
	return corev1.Container{
		Name:                     containerName,
		Image:                    f.Image,
		ImagePullPolicy:          corev1.PullIfNotPresent,
		Command:                  f.Command,
		Args:                     f.Args,
		Env:                      f.Env,
		EnvFrom:                  f.EnvFrom,
		Resources:                f.Resources,
		VolumeMounts:             f.VolumeMounts,
		SecurityContext:          f.SecurityContext,
		Lifecycle:                f.Lifecycle,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}
