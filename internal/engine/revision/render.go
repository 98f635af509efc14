package revision

import (
	"cmp"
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
	// Labels are the labels of the cluster's RemoteCluster.
	Labels map[string]string
	// SidecarImage is Flotilla's own image, for a pod that runs it. It is in no hash.
	SidecarImage string
}

// ClusterInputs hashes what rendering takes from t: which overrides match, and the cluster's properties that the
// kind reads. For one revision, targets with equal hashes and sidecar images get equal objects.
func (c *Content) ClusterInputs(t Target) string {
	read := c.kind.UsedClusterFields(t.Cluster)
	parts := []string{read.Name, read.Domain, strconv.FormatBool(read.NativeWorkerPools)}
	// Hash the dialect only where it affects the result, so that release 1's hashes stay the same.
	if read.WorkerPools != (substrate.Dialect{}) && (read.NativeWorkerPools || c.sets("workerImage")) {
		parts = append(parts, read.WorkerPools.String())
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

// MatchedOverrides returns a bit set of the overrides that match t. A workload has at most 64 overrides.
func (c *Content) MatchedOverrides(t Target) (set uint64) {
	for _, i := range c.matching(t) {
		set |= 1 << i
	}
	return set
}

// Render renders the revision for one cluster. Copies of ConfigMaps come first among the objects.
// An *InvalidError means that the spec is invalid with this cluster's inputs.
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
	configMaps, secrets, err := c.useCopies(out, p)
	if err != nil {
		return v1alpha1.Rendered{}, err
	}
	rendered := v1alpha1.Rendered{Revision: c.id, ClusterInputs: c.ClusterInputs(t), Variant: out.Variant, Secrets: secrets, SecretTargets: targets}
	if out.ScaleTarget != nil {
		rendered.ScaleTarget = new(protocol.ReferenceTo(out.ScaleTarget))
		// On a native pool it makes admission refuse the cluster.
		if out.Variant.Form == v1alpha1.FormNative || protocol.ConcernsAgent(out.UpdateStrategy, rendered.ScaleTarget.Kind) {
			rendered.UpdateStrategy = out.UpdateStrategy
		}
	}
	if rendered.Observe, err = observationOf(out); err != nil {
		return v1alpha1.Rendered{}, err
	}
	if out.HubImage != nil {
		*out.HubImage = cmp.Or(t.SidecarImage, DefaultSidecarImage)
	}
	objects := slices.Concat(configMaps, out.Objects)
	if rendered.Objects, err = c.labelAndEncode(objects, out.AsWritten); err != nil {
		return v1alpha1.Rendered{}, err
	}
	if err := checkBundleSize(rendered, objects); err != nil {
		return v1alpha1.Rendered{}, err
	}
	return rendered, nil
}

// useCopies changes the pod's references to name the workload's own copies, and returns the copies that the pod uses.
func (c *Content) useCopies(out render.Output, p patched) (configMaps []render.Object, secrets []string, err error) {
	used, onSpoke := sets.New[reference](), sets.New(c.OnSpoke...)
	eachReference(out, func(ref reference, name *string) {
		switch copyName := c.copies[ref]; {
		case copyName == "":
			// Build dry-renders only some combinations of overrides, so it may have missed this reference.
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

// observationOf annotates the pod template with its hash, and returns how the agent recognises an up-to-date pod.
func observationOf(out render.Output) (v1alpha1.Observation, error) {
	if out.AsWritten {
		// The agent uses the pods' owners, and the status of their controller.
		return v1alpha1.Observation{}, nil
	}
	observation := v1alpha1.Observation{Selector: &metav1.LabelSelector{MatchLabels: out.Selector}}
	if d := out.Delegate; d != nil {
		pod, err := toUnstructured(&d.PodSpec)
		if err != nil {
			return observation, err
		}
		observation.Delegate = &v1alpha1.Delegate{Deployment: d.Deployment}
		observation.Delegate.PodSpec.Raw, err = json.Marshal(pod)
		return observation, err
	}

	// Hash only what affects the pod. With the revision's ID, an override for one cluster would restart the pods on every cluster.
	var template *corev1.PodTemplateSpec
	var hashed []any
	for _, o := range out.Objects {
		if m, ok := o.(*corev1.ConfigMap); ok {
			hashed = append(hashed, ConfigData{Data: m.Data, BinaryData: m.BinaryData})
		} else if t := render.PodTemplate(o); o == out.ScaleTarget {
			object, err := toUnstructured(o)
			if err != nil {
				return observation, err
			}
			spec, _ := object["spec"].(map[string]any)
			render.ClearUpdateStrategy(spec)
			template, hashed = t, append(hashed, spec)
		}
	}
	data, err := json.Marshal(hashed)
	if err != nil || template == nil {
		return observation, err
	}
	observation.TemplateHash = names.Hash(16, string(data))
	template.Annotations = render.Merge(template.Annotations, map[string]string{v1alpha1.AnnotationTemplateHash: observation.TemplateHash})
	return observation, nil
}

// labelAndEncode labels the objects as this workload's. It encodes them as an API server would return them in a
// Bundle, so that the desired and the stored Bundle are equal byte for byte.
func (c *Content) labelAndEncode(objects []render.Object, asWritten bool) ([]runtime.RawExtension, error) {
	ownership := names.PodLabels(c.Workload)
	ownership[v1alpha1.LabelBundle] = names.Bundle(c.Workload)

	var encoded []runtime.RawExtension
	for _, o := range objects {
		labels := render.Merge(o.GetLabels(), ownership)
		// Keep a chart's own value, because one of the chart's selectors may match it.
		if !asWritten || labels[v1alpha1.LabelManagedBy] == "" {
			labels[v1alpha1.LabelManagedBy] = v1alpha1.ManagedBy
		}
		o.SetLabels(labels)
		object, err := toUnstructured(o)
		if err != nil {
			return nil, err
		}
		delete(object, "status")
		raw, err := json.Marshal(object)
		if err != nil {
			return nil, err
		}
		encoded = append(encoded, runtime.RawExtension{Raw: raw})
	}
	return encoded, nil
}

// toUnstructured converts v and drops nulls, because server-side apply treats a null differently from an absent field.
func toUnstructured(v any) (map[string]any, error) {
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
