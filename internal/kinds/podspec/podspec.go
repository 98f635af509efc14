// Package podspec renders a PodSpecWorkload: a Deployment of any pod, and a Service for its ports.
package podspec

import (
	"maps"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

const label = "component.oam.dev/name"

// Render makes the objects of a PodSpecWorkload.
func Render(fields v1alpha1.PodSpecWorkloadFields, ctx render.Context) (render.Output, error) {
	pod := fields.PodSpec.DeepCopy()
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
	return render.Output{Objects: objects, ScaleTarget: deployment, Selector: selector}.WithUpdateStrategy(fields.UpdateStrategy), nil
}

// Images finds the images of the pod's containers.
func Images(part, _ map[string]any) []render.Image { return render.ContainerImages(part, "podSpec") }
