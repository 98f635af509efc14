package revision

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/manifests"
	"github.com/flotilla-fleet/flotilla/internal/kinds/workerpool"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// template is the pod that one rendered object makes.
type template struct {
	object  v1alpha1.ObjectReference
	content *unstructured.Unstructured
	pod     *corev1.PodTemplateSpec
}

// templatesOf lists every pod template. For a native WorkerPool, that is the pod that substrate's controller makes.
func templatesOf(rendered v1alpha1.Rendered) ([]template, error) {
	var templates []template
	for _, raw := range rendered.Objects {
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON(raw.Raw); err != nil {
			return nil, fmt.Errorf("reading a rendered object: %w", err)
		}
		pod, err := manifests.PodTemplate(object)
		if rendered.Form == v1alpha1.FormNative && object.GroupVersionKind().GroupKind() == workerpool.Native.GroupKind() {
			pod = &corev1.PodTemplateSpec{}
			pod.Spec, err = workerpool.NativePod(raw.Raw)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the pod of a rendered %s: %w", object.GetKind(), err)
		}
		if pod != nil {
			templates = append(templates, template{protocol.ReferenceTo(object), object, pod})
		}
	}
	return templates, nil
}

// Pod returns the template of the pods that a share counts. It is empty for an undivided ManifestWorkload.
func Pod(rendered v1alpha1.Rendered) (*corev1.PodTemplateSpec, error) {
	templates, err := templatesOf(rendered)
	target := protocol.ScaleTarget(&rendered)
	for _, t := range templates {
		if target != nil && t.object == *target {
			return t.pod, nil
		}
	}
	return &corev1.PodTemplateSpec{}, err
}

// HasVolumeClaim reports whether the pods that a share counts have a volume claim that outlives them.
// With allPods, the pods of a ManifestWorkload's other objects count too.
func HasVolumeClaim(rendered v1alpha1.Rendered, allPods bool) bool {
	target := protocol.ScaleTarget(&rendered)
	return slices.ContainsFunc(rendered.Objects, func(raw runtime.RawExtension) bool {
		object := &unstructured.Unstructured{}
		if object.UnmarshalJSON(raw.Raw) != nil || !allPods && (target == nil || protocol.ReferenceTo(object) != *target) {
			return false
		}
		claims, _, _ := unstructured.NestedSlice(object.Object, "spec", "volumeClaimTemplates")
		pod, _ := manifests.PodTemplate(object)
		return pod != nil && (len(claims) > 0 || slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }))
	})
}

var podSecurity = sync.OnceValues(func() (policy.Evaluator, error) {
	return policy.NewEvaluator(policy.DefaultChecks(), nil)
})

// Privileges says how the rendered pods go beyond the Pod Security level "baseline", or "" if none does.
// Where there are several templates, it names their objects.
func Privileges(rendered v1alpha1.Rendered) (string, error) {
	templates, err := templatesOf(rendered)
	if err != nil {
		return "", err
	}
	evaluator, err := podSecurity()
	if err != nil {
		return "", err
	}
	baseline := psa.LevelVersion{Level: psa.LevelBaseline, Version: psa.LatestVersion()}
	var details []string
	for _, t := range templates {
		switch result := policy.AggregateCheckResults(evaluator.EvaluatePod(baseline, &t.pod.ObjectMeta, &t.pod.Spec)); {
		case result.Allowed:
		case len(templates) > 1:
			details = append(details, t.object.String()+": "+result.ForbiddenDetail())
		default:
			details = append(details, result.ForbiddenDetail())
		}
	}
	return strings.Join(details, "; "), nil
}
