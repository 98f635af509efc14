package revision

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
)

// Target is a cluster to render for.
type Target struct {
	Cluster render.Cluster
	// Labels are its RemoteCluster's.
	Labels map[string]string
}

// ClusterInputs is a hash of what rendering takes from t: which overrides match, and what the kind
// reads. Targets with equal hashes get equal objects from a revision.
func (c *Content) ClusterInputs(t Target) string {
	seen := c.kind.Reads(t.Cluster)
	parts := []string{seen.Name, seen.Domain, strconv.FormatBool(seen.NativeWorkerPools)}
	// Left out wherever it changes nothing, so that the hashes from before there were dialects stay.
	if seen.WorkerPools != (substrate.Dialect{}) && (seen.NativeWorkerPools || c.sets("workerImage")) {
		parts = append(parts, seen.WorkerPools.String())
	}
	for _, i := range c.matching(t) {
		parts = append(parts, strconv.Itoa(i))
	}
	return names.Hash(16, parts...)
}

// sets reports whether the spec, or any of its overrides, gives a value to a top-level field.
func (c *Content) sets(name string) bool {
	return c.Fields[name] != nil || slices.ContainsFunc(c.Overrides, func(o Override) bool { return o.Patch[name] != nil })
}

// Matched has a bit for each of the at most 64 overrides that match t.
func (c *Content) Matched(t Target) (set uint64) {
	for _, i := range c.matching(t) {
		set |= 1 << i
	}
	return set
}

// Render makes the revision for one cluster. Copies of ConfigMaps come first among the objects. An
// *InvalidError tells of a fault that only this cluster's inputs bring out.
func (c *Content) Render(t Target) (v1alpha1.Rendered, error) {
	p, err := c.apply(c.unpatched(), c.matching(t)...)
	if err != nil {
		return v1alpha1.Rendered{}, err
	}
	out, err := c.output(p, t.Cluster)
	if err != nil {
		return v1alpha1.Rendered{}, err
	}
	var targets map[string]v1alpha1.SecretTarget
	for _, name := range out.Secrets {
		put(&targets, c.copies[reference{asSecret, name}], v1alpha1.SecretTarget{Name: name, Labels: c.SecretLabels[name], Keep: slices.Contains(c.KeptSecrets, name)})
	}
	configMaps, secrets, err := c.redirect(out, p)
	if err != nil {
		return v1alpha1.Rendered{}, err
	}
	rendered := v1alpha1.Rendered{Revision: c.id, ClusterInputs: c.ClusterInputs(t), Variant: out.Variant, Secrets: secrets, SecretTargets: targets}
	if out.ScaleTarget != nil {
		rendered.ScaleTarget = new(protocol.ReferenceTo(out.ScaleTarget))
	}
	if rendered.Observe, err = observe(out); err != nil {
		return v1alpha1.Rendered{}, err
	}
	if rendered.Objects, err = c.own(append(configMaps, out.Objects...), out.AsWritten); err != nil {
		return v1alpha1.Rendered{}, err
	}
	if len(rendered.Objects) > maxItems || len(secrets) > maxItems {
		return v1alpha1.Rendered{}, invalid("the workload has %d objects and %d Secrets, and the limit is %d of each",
			len(rendered.Objects), len(secrets), maxItems)
	}
	return rendered, nil
}

// redirect points the pod at the workload's own copies, and returns those that it uses.
func (c *Content) redirect(out render.Output, p patched) (configMaps []render.Object, secrets []string, err error) {
	used, onSpoke := sets.New[reference](), sets.New(c.OnSpoke...)
	eachReference(out, func(ref reference, name *string) {
		switch copyName := c.copies[ref]; {
		case copyName == "":
			// Build tries overrides in a few combinations, not in all.
			if len(p.overrides) > 1 && !onSpoke.Has(ref.String()) {
				err = invalid("%s use %s only when combined; make one override of them", p, ref)
			}
			return
		case used.Has(ref):
		case ref.use == asConfigMap:
			configMaps = append(configMaps, &corev1.ConfigMap{
				TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
				ObjectMeta: metav1.ObjectMeta{Namespace: c.Workload.Namespace, Name: copyName},
				Data:       c.ConfigMaps[ref.name].Data,
				BinaryData: c.ConfigMaps[ref.name].BinaryData,
			})
		default:
			secrets = append(secrets, copyName)
		}
		used.Insert(ref)
		*name = c.copies[ref]
	})
	slices.Sort(secrets)
	return configMaps, secrets, err
}

// observe stamps the pod template with its hash, and says how to tell a current pod.
func observe(out render.Output) (v1alpha1.Observation, error) {
	if out.AsWritten {
		// The agent goes by the pods' owners, and by what their controller reports.
		return v1alpha1.Observation{}, nil
	}
	observation := v1alpha1.Observation{Selector: &metav1.LabelSelector{MatchLabels: out.Selector}}
	if d := out.Delegate; d != nil {
		pod, err := plain(&d.PodSpec)
		if err != nil {
			return observation, err
		}
		observation.Delegate = &v1alpha1.Delegate{Deployment: d.Deployment}
		observation.Delegate.PodSpec.Raw, err = json.Marshal(pod)
		return observation, err
	}

	// The hash covers all that shapes a pod, and no more: the revision's ID would restart pods on
	// every cluster for an override that matches one.
	var template *corev1.PodTemplateSpec
	var shaping []any
	for _, o := range out.Objects {
		if m, ok := o.(*corev1.ConfigMap); ok {
			shaping = append(shaping, ConfigData{Data: m.Data, BinaryData: m.BinaryData})
		} else if t := render.PodTemplate(o); o == out.ScaleTarget {
			object, err := plain(o)
			if err != nil {
				return observation, err
			}
			template, shaping = t, append(shaping, object["spec"])
		}
	}
	data, err := json.Marshal(shaping)
	if err != nil || template == nil {
		return observation, err
	}
	observation.TemplateHash = names.Hash(16, string(data))
	template.Annotations = render.Merge(template.Annotations, map[string]string{v1alpha1.AnnotationTemplateHash: observation.TemplateHash})
	return observation, nil
}

// own labels the objects as this workload's, and encodes them as an API server would return them in a
// Bundle, so that the two compare equal byte for byte.
func (c *Content) own(objects []render.Object, asWritten bool) ([]runtime.RawExtension, error) {
	ownership := names.PodLabels(c.Workload)
	ownership[v1alpha1.LabelBundle] = names.Bundle(c.Workload)

	var encoded []runtime.RawExtension
	size := 0
	for _, o := range objects {
		labels := render.Merge(o.GetLabels(), ownership)
		// A chart's own value stays, since one of its selectors may match it.
		if !asWritten || labels[v1alpha1.LabelManagedBy] == "" {
			labels[v1alpha1.LabelManagedBy] = v1alpha1.ManagedBy
		}
		o.SetLabels(labels)
		object, err := plain(o)
		if err != nil {
			return nil, err
		}
		delete(object, "status")
		raw, err := json.Marshal(object)
		if err != nil {
			return nil, err
		}
		encoded, size = append(encoded, runtime.RawExtension{Raw: raw}), size+len(raw)
	}
	if size > maxObjectBytes {
		return nil, tooLarge("what the workload sends to a cluster", size, maxObjectBytes)
	}
	return encoded, nil
}

// plain converts to decoded JSON without nulls, which to server-side apply mean more than absence.
func plain(v any) (map[string]any, error) {
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(v)
	if err != nil {
		return nil, fmt.Errorf("encoding a %T: %w", v, err)
	}
	dropNulls(object)
	return object, nil
}

func dropNulls(v any) {
	switch v := v.(type) {
	case map[string]any:
		maps.DeleteFunc(v, func(_ string, inner any) bool {
			dropNulls(inner)
			return inner == nil
		})
	case []any:
		for _, inner := range v {
			dropNulls(inner)
		}
	}
}
