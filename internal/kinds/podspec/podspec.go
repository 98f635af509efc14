// Package podspec renders a PodSpecWorkload: a Deployment of any pod, and a Service for its ports.
package podspec

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

const label = "component.oam.dev/name"

// Render makes the objects of a PodSpecWorkload.
func Render(fields v1alpha1.PodSpecWorkloadFields, ctx render.Context) (render.Output, error) {
	pod := fields.PodSpec.DeepCopy()
	if err := check(pod); err != nil {
		return render.Output{}, err
	}
	render.DefaultProtocols(pod.InitContainers)
	render.DefaultProtocols(pod.Containers)

	selector := ctx.Selector(label)
	deployment := ctx.Deployment(ctx.Workload.Name, selector, *pod)
	deployment.Labels, deployment.Annotations = maps.Clone(ctx.Labels), maps.Clone(ctx.Annotations)
	template := &deployment.Spec.Template
	template.Labels, template.Annotations = render.Merge(ctx.Labels, selector), maps.Clone(ctx.Annotations)

	objects := []render.Object{deployment}
	if ports := servicePorts(pod.Containers, fields.ServicePorts); len(ports) > 0 {
		service := ctx.Service(selector, ports...)
		service.Labels = map[string]string{label: ctx.Workload.Name}
		objects = append(objects, service)
	}
	return render.Output{Objects: objects, ScaleTarget: deployment, Selector: selector}, nil
}

// check repeats the CRD's CEL rules, which the API server doesn't apply to an override.
func check(pod *corev1.PodSpec) error {
	const notInDeployment = "not allowed in a Deployment's pods"
	path := field.NewPath("spec", "podSpec")
	switch {
	case len(pod.Containers) == 0:
		return field.Required(path.Child("containers"), "a pod needs at least one container")
	case len(pod.EphemeralContainers) > 0:
		return field.Forbidden(path.Child("ephemeralContainers"), notInDeployment)
	case pod.ActiveDeadlineSeconds != nil:
		return field.Forbidden(path.Child("activeDeadlineSeconds"), notInDeployment)
	case pod.RestartPolicy != "" && pod.RestartPolicy != corev1.RestartPolicyAlways:
		return field.NotSupported(path.Child("restartPolicy"), pod.RestartPolicy, []corev1.RestartPolicy{corev1.RestartPolicyAlways})
	}
	return cmp.Or(checkImages(pod.InitContainers, path.Child("initContainers")), checkImages(pod.Containers, path.Child("containers")))
}

func checkImages(containers []corev1.Container, path *field.Path) error {
	for _, c := range containers {
		if c.Image == "" {
			// By name, because a misspelt name in an override is the usual cause.
			return field.Required(path.Key(c.Name).Child("image"), "every container needs an image")
		}
	}
	return nil
}
