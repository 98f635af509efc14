package preview

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/internal/cli/convert"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
)

// checkServed refuses an object that no plan depends on, if applying it would fail because the hub lacks its type.
func (p *preview) checkServed(ctx context.Context, d *manifest.Document) error {
	if slices.ContainsFunc(p.Documents, func(crd *manifest.Document) bool { return defines(crd.Object, d.Object) }) {
		return nil
	}
	served, err := p.reader.Serves(ctx, d.Object.GroupVersionKind())
	switch {
	case err != nil:
		return d.Errorf("apiVersion", "asking whether the hub serves this kind: %v", err)
	case !served:
		return d.Errorf("kind", "the hub doesn't serve this kind in %s; check the spelling, or install its CRD. To send the object to the clusters: %s",
			d.Object.GetAPIVersion(), convert.WrapCommand)
	default:
		return nil
	}
}

// defines reports whether crd is the CustomResourceDefinition of object's kind and version.
func defines(crd, object *unstructured.Unstructured) bool {
	if crd.GetKind() != "CustomResourceDefinition" {
		return false
	}
	gvk := object.GroupVersionKind()
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	value, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	versions, _ := value.([]any)
	return group == gvk.Group && kind == gvk.Kind && slices.ContainsFunc(versions, func(version any) bool {
		fields, _ := version.(map[string]any)
		return fields["name"] == gvk.Version
	})
}
