package revision

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Restore edits workload back to this revision: its own fields, its overrides, and the labels and
// annotations that it passes on. The count, placement and rollout stay as they are. It takes the
// workload undecoded, so that it also undoes an edit that can't be decoded.
func (c *Content) Restore(workload *unstructured.Unstructured) error {
	if workload.GetKind() != c.Workload.Kind {
		return fmt.Errorf("a revision of %s can't be restored to a %s", c.Workload, workload.GetKind())
	}
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&struct {
		Overrides []Override `json:"overrides,omitempty"`
	}{c.Overrides})
	if err != nil {
		return err
	}
	maps.Copy(spec, runtime.DeepCopyJSON(c.Fields))
	current, _ := workload.Object["spec"].(map[string]any)
	for name, value := range current {
		if name != "overrides" && !c.kind.Owns(name) {
			spec[name] = value
		}
	}
	workload.Object["spec"] = spec
	c.kind.SetPassed(workload, c.Labels, c.Annotations)
	return nil
}

// ChangedInputs names, as "Secret/name", the hub objects that both revisions hold and that differ
// between them. Restore doesn't bring those back.
func (c *Content) ChangedInputs(other *Content) []string {
	changed := slices.Concat(
		differing("RemoteYtsaurus", c.Inputs.Ytsaurus, other.Inputs.Ytsaurus),
		differing("ConfigMap", c.Inputs.ConfigMaps, other.Inputs.ConfigMaps),
		differing("ConfigMap", c.ConfigMaps, other.ConfigMaps),
		differing("Secret", c.SecretVersions, other.SecretVersions),
		differing("Secret", c.SecretLabels, other.SecretLabels),
	)
	slices.Sort(changed)
	return slices.Compact(changed)
}

func differing[V any](kind string, a, b map[string]V) []string {
	var changed []string
	for name, mine := range a {
		if theirs, ok := b[name]; ok && !equality.Semantic.DeepEqual(mine, theirs) {
			changed = append(changed, kind+"/"+name)
		}
	}
	return changed
}
