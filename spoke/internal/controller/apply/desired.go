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
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

// hashAnnotation identifies what was last applied to an object, bar its share.
const hashAnnotation = "flotilla.dev/applied-hash"

// desired decodes the order's objects, in the order to apply them. It is incomplete while a Secret
// hasn't arrived.
func (p *pass) desired(ctx context.Context) (objects []*object, complete bool, err error) {
	var stash []corev1.Secret
	if len(p.order.Spec.Secrets) > 0 {
		if stash, err = p.spoke.Stash(ctx, p.order.Name); err != nil {
			return nil, false, err
		}
	}
	for _, name := range p.order.Spec.Secrets {
		i := slices.IndexFunc(stash, func(s corev1.Secret) bool { return s.Name == name })
		target := p.order.Spec.SecretTargets[name]
		target.Name = cmp.Or(target.Name, name)
		if i < 0 {
			if p.memory.overdue("Secret "+target.Name, patience) {
				p.problem(v1alpha1.ProblemMissingConfig, fmt.Sprintf("Secret %s hasn't arrived from the hub.", target.Name))
			}
			p.comeBack(patience)
			return nil, false, nil
		}
		o, err := p.secret(target, &stash[i])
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

// decode reads the order's objects, and gives the share to the one that it names.
func (p *pass) decode() ([]*object, error) {
	target := protocol.ScaleTarget(&p.order.Spec.Rendered)
	var objects []*object
	for _, raw := range p.order.Spec.Objects {
		want := &unstructured.Unstructured{}
		if err := want.UnmarshalJSON(raw.Raw); err != nil {
			return nil, fmt.Errorf("decoding an object of the order: %w", err)
		}
		o := p.prepare(want, names.Hash(16, string(raw.Raw)))
		if o.scales = target != nil && *target == o.ObjectReference; o.scales {
			if err := unstructured.SetNestedField(want.Object, int64(p.order.Spec.Replicas), "spec", "replicas"); err != nil {
				return nil, fmt.Errorf("giving %s its share: %w", o, err)
			}
		}
		objects = append(objects, o)
	}
	return objects, nil
}

func (p *pass) secret(target v1alpha1.SecretTarget, stashed *corev1.Secret) (*object, error) {
	labels := with(map[string]string{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy}, with(target.Labels, names.PodLabels(p.order.Spec.Workload)))
	var annotations map[string]string
	if target.Keep {
		annotations = map[string]string{protocol.AnnotationResourcePolicy: "keep"}
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: kindSecret},
		ObjectMeta: metav1.ObjectMeta{Name: target.Name, Labels: labels, Annotations: annotations},
		Type:       stashed.Type, Data: stashed.Data,
	})
	if err != nil {
		return nil, err
	}
	// Whoever may read only metadata learns nothing from this hash.
	parts := []string{string(stashed.UID), stashed.ResourceVersion}
	if len(target.Labels) > 0 || target.Keep {
		parts = append(parts, fmt.Sprint(target.Labels, target.Keep))
	}
	return p.prepare(&unstructured.Unstructured{Object: content}, names.Hash(16, parts...)), nil
}

// prepare marks an object as the Bundle's.
func (p *pass) prepare(want *unstructured.Unstructured, hash string) *object {
	want.SetLabels(with(want.GetLabels(), map[string]string{v1alpha1.LabelBundle: p.order.Name}))
	want.SetAnnotations(with(want.GetAnnotations(), map[string]string{hashAnnotation: hash}))
	return &object{ObjectReference: protocol.ReferenceTo(want), want: want, hash: hash}
}

func with(base, more map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, base)
	maps.Copy(merged, more)
	return merged
}

// keepSelector fits the objects to an adopted Deployment or StatefulSet, whose selector can't be
// changed. Its Services select by it too, so that they never lose the old pods.
func keepSelector(objects []*object) {
	for _, scaler := range objects {
		live := cache.Selector(scaler.live)
		ours, _, _ := unstructured.NestedStringMap(scaler.want.Object, "spec", "selector", "matchLabels")
		if live == nil || equality.Semantic.DeepEqual(live, &metav1.LabelSelector{MatchLabels: ours}) {
			continue
		}
		// These paths exist, since the selector was read from them.
		selector, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(live)
		_ = unstructured.SetNestedMap(scaler.want.Object, selector, "spec", "selector")
		podLabels, _, _ := unstructured.NestedStringMap(scaler.want.Object, "spec", "template", "metadata", "labels")
		_ = unstructured.SetNestedStringMap(scaler.want.Object, with(podLabels, live.MatchLabels), "spec", "template", "metadata", "labels")

		for _, service := range objects {
			selects, _, _ := unstructured.NestedStringMap(service.want.Object, "spec", "selector")
			if service.kind.Kind == "Service" && maps.Equal(selects, ours) && len(live.MatchLabels) > 0 {
				_ = unstructured.SetNestedStringMap(service.want.Object, live.MatchLabels, "spec", "selector")
			}
		}
	}
}
