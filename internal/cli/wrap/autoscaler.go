package wrap

import (
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/convert"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/kinds/manifests"
)

// convertAutoscaler moves the divided object's autoscaler to the hub. On a spoke, it would undo that cluster's share.
func (w *wrapper) convertAutoscaler() error {
	workload := w.Workload
	found := w.remove(func(d *manifest.Document) bool {
		return workload.Spec.Divide != "" && manifests.Autoscales(d.Object) == workload.Spec.Divide
	})
	if len(found) == 0 {
		return nil
	}
	autoscaler := found[0]
	if len(found) > 1 {
		return found[1].Errorf("spec.scaleTargetRef", "%s scales %s too; keep one of them", keyOf(autoscaler), workload.Spec.Divide)
	}
	spec, err := convert.AutoscalerSpec(autoscaler, v1alpha1.ManifestWorkloadKind, workload.Name)
	if why, unsupported := errors.AsType[convert.UnsupportedError](err); unsupported {
		return w.leaveOutAutoscaler(autoscaler, why)
	} else if err != nil {
		return err
	}
	w.Autoscaler = &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": v1alpha1.GroupVersion.String(), "kind": convert.AutoscalerKind, "spec": spec,
	}}
	w.Autoscaler.SetName(workload.Name)
	w.Autoscaler.SetNamespace(workload.Namespace)
	w.notef("%s is now FleetAutoscaler %s. Its minimum and maximum count for the whole fleet, and each spoke needs metrics-server.", keyOf(autoscaler), workload.Name)
	switch count := workload.Spec.Replicas; {
	case count == nil:
	case w.fromCluster:
		w.notef("Kept the count of %s, which is %d, so that adopting it stops no pod. Use kubectl create for this output, and leave replicas out of what you apply later.",
			workload.Spec.Divide, *count)
	default:
		w.notef("Left out the count of %s, which was %d: each apply would undo the autoscaler's.", workload.Spec.Divide, *count)
		workload.Spec.Replicas = nil
	}
	return nil
}

// leaveOutAutoscaler gives a workload that has no count the autoscaler's minimum.
func (w *wrapper) leaveOutAutoscaler(autoscaler *manifest.Document, why error) error {
	spec := &w.Workload.Spec
	// The second field is KEDA's.
	for _, name := range []string{"minReplicas", "minReplicaCount"} {
		minimum, err := w.replicasAt(autoscaler, name)
		if err != nil {
			return err
		}
		if spec.Replicas == nil && minimum != nil && *minimum > 1 {
			spec.Replicas = minimum
		}
	}
	w.notef("Left out %s, so nothing autoscales the workload: %v. Write a FleetAutoscaler, or set the count: kubectl scale manifestworkload %s --replicas=N",
		keyOf(autoscaler), why, w.kubectlName())
	return nil
}
