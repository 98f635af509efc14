package report

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health"
)

// gatherManifests reads a ManifestWorkload's objects from its applier's watches.
func (r *clusterReconciler) gatherManifests(applied *v1alpha1.AppliedBundle, in *health.Input) (err error) {
	if in.UndividedPods, err = r.spoke.UndividedPods(applied); err != nil {
		return err
	}
	convert := runtime.DefaultUnstructuredConverter.FromUnstructured
	for _, entry := range in.Outcome.Manifests {
		manifest := health.Manifest{Manifest: entry, Live: r.spoke.Appliers.Cached(applied.Name, entry.ObjectReference)}
		if manifest.Pods, err = r.spoke.PodsOf(in.Spec.Workload.Namespace, entry.ObjectReference); err != nil {
			return err
		}
		in.Manifests = append(in.Manifests, manifest)
		if manifest.Live != nil && entry.APIVersion == "v1" && entry.Kind == "Service" {
			var service corev1.Service
			if err := convert(manifest.Live.Object, &service); err != nil {
				return err
			}
			in.Services = append(in.Services, service)
		}
	}
	if in.Spec.ScaleTarget == nil {
		return nil
	}
	switch live := r.spoke.Appliers.Cached(applied.Name, *in.Spec.ScaleTarget); {
	case live == nil:
		return nil
	case live.GetKind() == "StatefulSet":
		in.StatefulSet = &appsv1.StatefulSet{}
		return convert(live.Object, in.StatefulSet)
	default:
		in.Deployment = &appsv1.Deployment{}
		return convert(live.Object, in.Deployment)
	}
}
