package render

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// defaultProgressDeadlineSeconds is a Deployment's, which Kubernetes requires to exceed its minReadySeconds.
const defaultProgressDeadlineSeconds = 600

// WithUpdateStrategy returns out with that strategy, which may be nil. It changes the scale target, if that is a Deployment or a StatefulSet.
func (out Output) WithUpdateStrategy(strategy *v1alpha1.UpdateStrategy) Output {
	s := strategy.DeepCopy()
	if out.UpdateStrategy = s; s == nil {
		return out
	}
	switch target := out.ScaleTarget.(type) {
	case *appsv1.Deployment:
		target.Spec.MinReadySeconds, target.Spec.Strategy.Type = s.MinReadySeconds, appsv1.DeploymentStrategyType(s.Type)
		if s.MaxSurge != nil || s.MaxUnavailable != nil {
			target.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: s.MaxSurge, MaxUnavailable: s.MaxUnavailable}
		}
		if s.MinReadySeconds >= defaultProgressDeadlineSeconds {
			target.Spec.ProgressDeadlineSeconds = new(s.MinReadySeconds + defaultProgressDeadlineSeconds)
		}
	case *appsv1.StatefulSet:
		if target.Spec.MinReadySeconds = s.MinReadySeconds; s.MaxUnavailable != nil {
			target.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{
				Type: appsv1.RollingUpdateStatefulSetStrategyType, RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{MaxUnavailable: s.MaxUnavailable},
			}
		}
	}
	return out
}

// ClearUpdateStrategy undoes WithUpdateStrategy in the decoded spec of a scale target.
func ClearUpdateStrategy(spec map[string]any) {
	delete(spec, "minReadySeconds")
	delete(spec, "progressDeadlineSeconds")
	for _, name := range []string{"strategy", "updateStrategy"} {
		if _, ok := spec[name]; ok {
			spec[name] = map[string]any{}
		}
	}
}
