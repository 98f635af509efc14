package protocol

import (
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
)

// SidecarOf describes Flotilla's sidecar in the pods of a Bundle's spec, or is nil if they have none.
func SidecarOf(spec *v1alpha1.BundleSpec) *v1alpha1.BundleSidecar {
	if spec.Workload.Kind != "RemoteExecNodes" {
		return nil
	}
	for _, raw := range spec.Objects {
		var set appsv1.StatefulSet
		if json.Unmarshal(raw.Raw, &set) != nil {
			continue
		}
		for _, c := range set.Spec.Template.Spec.InitContainers {
			if c.Name == sidecar.Container {
				return &v1alpha1.BundleSidecar{Image: c.Image, TemplateHash: spec.Observe.TemplateHash}
			}
		}
	}
	return nil
}
