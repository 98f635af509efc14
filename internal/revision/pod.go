package revision

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/workerpool"
)

// Pod returns the pod that rendered runs. For a native WorkerPool, it is the one that substrate's
// controller makes.
func Pod(rendered v1alpha1.Rendered) (*corev1.PodTemplateSpec, error) {
	for _, raw := range rendered.Objects {
		var object struct {
			metav1.TypeMeta
			Spec struct {
				Template json.RawMessage `json:"template"`
			} `json:"spec"`
		}
		if err := json.Unmarshal(raw.Raw, &object); err != nil {
			return nil, fmt.Errorf("reading a rendered object: %w", err)
		}
		var pod corev1.PodTemplateSpec
		var err error
		switch {
		case object.GroupVersionKind() == workerpool.Native:
			pod.Spec, err = workerpool.NativePod(raw.Raw)
		case object.Spec.Template != nil:
			err = json.Unmarshal(object.Spec.Template, &pod)
		default:
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("reading the pod of a rendered %s: %w", object.Kind, err)
		}
		return &pod, nil
	}
	return nil, errors.New("no rendered object makes pods")
}

var podSecurity = sync.OnceValues(func() (policy.Evaluator, error) {
	return policy.NewEvaluator(policy.DefaultChecks(), nil)
})

// Privileges says how the rendered pod goes beyond the Pod Security level "baseline", or "" if it doesn't.
func Privileges(rendered v1alpha1.Rendered) (string, error) {
	pod, err := Pod(rendered)
	if err != nil {
		return "", err
	}
	evaluator, err := podSecurity()
	if err != nil {
		return "", err
	}
	baseline := psa.LevelVersion{Level: psa.LevelBaseline, Version: psa.LatestVersion()}
	result := policy.AggregateCheckResults(evaluator.EvaluatePod(baseline, &pod.ObjectMeta, &pod.Spec))
	return result.ForbiddenDetail(), nil
}
