package apply

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// hashAnnotation identifies what was last applied to an object, except its share.
const hashAnnotation = "flotilla.dev/applied-hash"

// desiredObjects returns the Bundle's objects and Secrets, in the sequence in which to apply
// them. complete is false while a Secret hasn't arrived from the hub.
func (p *pass) desiredObjects(ctx context.Context) (objects []*object, complete bool, err error) {
	var copies []corev1.Secret
	if len(p.bundle.Spec.Secrets) > 0 {
		if copies, err = p.spoke.SecretCopies(ctx, p.bundle.Name); err != nil {
			return nil, false, err
		}
	}
	for _, name := range p.bundle.Spec.Secrets {
		i := slices.IndexFunc(copies, func(s corev1.Secret) bool { return s.Name == name })
		target := p.bundle.Spec.SecretTargets[name]
		target.Name = cmp.Or(target.Name, name)
		if i < 0 {
			if p.blockedFor("Secret "+target.Name, reportDelay) {
				p.addProblem(v1alpha1.ProblemMissingConfig, fmt.Sprintf("Secret %s hasn't arrived from the hub.", target.Name))
			}
			p.requeueAfter(reportDelay)
			return nil, false, nil
		}
		o, err := p.secretObject(target, &copies[i])
		if err != nil {
			return nil, false, err
		}
		objects = append(objects, o)
	}
	decoded, err := p.decode()
	if err != nil {
		return nil, false, err
	}
	objects = append(objects, decoded...)
	slices.SortStableFunc(objects, func(a, b *object) int { return int(a.stage() - b.stage()) })
	return objects, true, nil
}

// decode decodes the spec's objects, and sets the scale target's replicas to the share.
func (p *pass) decode() ([]*object, error) {
	target := protocol.ScaleTarget(&p.bundle.Spec.Rendered)
	var objects []*object
	for _, raw := range p.bundle.Spec.Objects {
		want := &unstructured.Unstructured{}
		if err := want.UnmarshalJSON(raw.Raw); err != nil {
			return nil, fmt.Errorf("decoding an object of the Bundle: %w", err)
		}
		o := p.newObject(want, names.Hash(16, string(raw.Raw)))
		if o.isScaleTarget = target != nil && *target == o.ObjectReference; o.isScaleTarget {
			if err := unstructured.SetNestedField(want.Object, int64(p.bundle.Spec.Replicas), "spec", "replicas"); err != nil {
				return nil, fmt.Errorf("giving %s its share: %w", o, err)
			}
		}
		objects = append(objects, o)
	}
	return objects, nil
}

func (p *pass) secretObject(target v1alpha1.SecretTarget, source *corev1.Secret) (*object, error) {
	labels := mergeMaps(map[string]string{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy}, mergeMaps(target.Labels, names.PodLabels(p.bundle.Spec.Workload)))
	var annotations map[string]string
	if target.Keep {
		annotations = map[string]string{protocol.AnnotationResourcePolicy: "keep"}
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: kindSecret},
		ObjectMeta: metav1.ObjectMeta{Name: target.Name, Labels: labels, Annotations: annotations},
		Type:       source.Type, Data: source.Data,
	})
	if err != nil {
		return nil, err
	}
	// Hash the version and not the data, so that someone who may read only metadata learns nothing about the data.
	parts := []string{string(source.UID), source.ResourceVersion}
	if len(target.Labels) > 0 || target.Keep {
		parts = append(parts, fmt.Sprint(target.Labels, target.Keep))
	}
	return p.newObject(&unstructured.Unstructured{Object: content}, names.Hash(16, parts...)), nil
}

// newObject adds the Bundle's label and the hash annotation to a desired object.
func (p *pass) newObject(want *unstructured.Unstructured, hash string) *object {
	want.SetLabels(mergeMaps(want.GetLabels(), map[string]string{v1alpha1.LabelBundle: p.bundle.Name}))
	want.SetAnnotations(mergeMaps(want.GetAnnotations(), map[string]string{hashAnnotation: hash}))
	return &object{ObjectReference: protocol.ReferenceTo(want), want: want, hash: hash}
}

func mergeMaps(base, more map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, base)
	maps.Copy(merged, more)
	return merged
}

// keepSelector keeps the immutable selector of an adopted Deployment or StatefulSet. The
// Services get that selector too, so that they never lose the old pods.
func keepSelector(objects []*object) {
	for _, target := range objects {
		live := inspect.Selector(target.live)
		wanted, _, _ := unstructured.NestedStringMap(target.want.Object, "spec", "selector", "matchLabels")
		if live == nil || equality.Semantic.DeepEqual(live, &metav1.LabelSelector{MatchLabels: wanted}) {
			continue
		}
		// These paths exist, since the selector was read from them.
		selector, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(live)
		_ = unstructured.SetNestedMap(target.want.Object, selector, "spec", "selector")
		podLabels, _, _ := unstructured.NestedStringMap(target.want.Object, "spec", "template", "metadata", "labels")
		_ = unstructured.SetNestedStringMap(target.want.Object, mergeMaps(podLabels, live.MatchLabels), "spec", "template", "metadata", "labels")

		for _, service := range objects {
			selects, _, _ := unstructured.NestedStringMap(service.want.Object, "spec", "selector")
			if service.kind.Kind == "Service" && maps.Equal(selects, wanted) && len(live.MatchLabels) > 0 {
				_ = unstructured.SetNestedStringMap(service.want.Object, live.MatchLabels, "spec", "selector")
			}
		}
	}
}
