package revision

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Restore edits workload back to this revision: the kind's own fields, the overrides, restartedAt, and the labels and
// annotations that are passed on. The count, placement and rollout stay as they are.
// workload is unstructured, so that Restore can also undo an edit that doesn't decode.
func (c *Content) Restore(workload *unstructured.Unstructured) error {
	if workload.GetKind() != c.Workload.Kind {
		return fmt.Errorf("a revision of %s can't be restored to a %s", c.Workload, workload.GetKind())
	}
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&struct {
		Overrides   []Override `json:"overrides,omitempty"`
		RestartedAt string     `json:"restartedAt,omitempty"`
	}{c.Overrides, c.RestartedAt})
	if err != nil {
		return err
	}
	maps.Copy(spec, runtime.DeepCopyJSON(c.Fields))
	current, _ := workload.Object["spec"].(map[string]any)
	for name, value := range current {
		if name != "overrides" && name != "restartedAt" && !c.kind.Owns(name) {
			spec[name] = value
		}
	}
	workload.Object["spec"] = spec
	c.kind.SetInheritedMetadata(workload, c.Labels, c.Annotations)
	return nil
}

// ChangedInputs names, as "Secret/name", the hub objects that are in both revisions with different content.
// Restore doesn't change those objects back.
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
