package apply

import (
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// takeOver makes the agent the only manager of an object's spec and data, so that its next apply also removes
// other managers' fields. The object loses its owner references, because deleting the former owner would delete it.
func (p *pass) takeOver(ctx context.Context, o *object) error {
	live, err := p.readWhole(ctx, o)
	if err != nil {
		return err
	}
	entries, err := foldManagers(live.GetManagedFields(), o, p.isManifestWorkload())
	if err != nil {
		return err
	}
	return p.setOwners(ctx, o, live, entries, nil)
}

// claim makes the agent the only manager of some fields of o, so that its next apply removes them.
func (p *pass) claim(ctx context.Context, o *object, paths []fieldPath) error {
	live, err := p.readWhole(ctx, o)
	if err != nil {
		return err
	}
	before := live.GetManagedFields()
	if !slices.ContainsFunc(before, inspect.IsAgentEntry) {
		// An object that was restored from a backup may have lost the entry.
		before = append(before, agentEntry(o, "{}"))
	}
	var entries []metav1.ManagedFieldsEntry
	for _, entry := range before {
		tree := treeOf(entry)
		for _, path := range paths {
			if inspect.IsAgentEntry(entry) {
				tree.add(path)
			} else {
				tree.remove(path)
			}
		}
		if len(tree) == 0 {
			continue
		}
		encoded, err := json.Marshal(tree)
		if err != nil {
			return err
		}
		entry.FieldsV1 = metav1.NewFieldsV1(string(encoded))
		entries = append(entries, entry)
	}
	return p.setOwners(ctx, o, live, entries, live.GetOwnerReferences())
}

// readWhole reads o from the API server, with the fields and managers that the cache trims.
func (p *pass) readWhole(ctx context.Context, o *object) (*unstructured.Unstructured, error) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(o.gvk())
	return live, p.steps.reader().Get(ctx, client.ObjectKeyFromObject(o.want), live)
}

// setOwners replaces the field managers and owner references of live, unless live has changed since it was read.
func (p *pass) setOwners(ctx context.Context, o *object, live *unstructured.Unstructured, entries []metav1.ManagedFieldsEntry, owners []metav1.OwnerReference) error {
	var patch struct {
		Metadata struct {
			UID             types.UID                   `json:"uid"`
			ResourceVersion string                      `json:"resourceVersion"`
			ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields"`
			OwnerReferences []metav1.OwnerReference     `json:"ownerReferences"`
		} `json:"metadata"`
	}
	patch.Metadata.UID, patch.Metadata.ResourceVersion, patch.Metadata.ManagedFields = o.live.GetUID(), live.GetResourceVersion(), entries
	patch.Metadata.OwnerReferences = owners
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	if err := p.steps.writer().Patch(ctx, live, client.RawPatch(types.MergePatchType, body)); err != nil {
		return err
	}
	o.live = live
	return nil
}

// restartedAtPath is the annotation of kubectl rollout restart. Removing it would restart the pods again.
var restartedAtPath = []string{"f:spec", "f:template", "f:metadata", "f:annotations", "f:kubectl.kubernetes.io/restartedAt"}

// foldManagers moves the fields of other managers to the agent. With asWritten, for a user's own
// manifest, it takes only the fields of managers that set a desired field. That leaves alone a
// controller that binds a volume, injects a certificate or scales.
func foldManagers(entries []metav1.ManagedFieldsEntry, o *object, asWritten bool) ([]metav1.ManagedFieldsEntry, error) {
	agentFields := fieldTree{}
	var others []metav1.ManagedFieldsEntry
	for _, entry := range entries {
		var tree fieldTree
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &tree) != nil {
			continue
		}
		if asWritten && !inspect.IsAgentEntry(entry) && (entry.Subresource != "" || o.holdsData() || !tree.ownsAnyFieldOf(o.want.Object)) {
			others = append(others, entry)
			continue
		}
		if asWritten {
			tree.remove(restartedAtPath)
		}
		for name, child := range tree {
			if inspect.IsAgentEntry(entry) || name != "f:metadata" && name != "f:status" {
				agentFields.merge(fieldTree{name: child})
				delete(tree, name)
			}
		}
		if len(tree) > 0 {
			rest, err := json.Marshal(tree)
			if err != nil {
				return nil, err
			}
			entry.FieldsV1 = metav1.NewFieldsV1(string(rest))
			others = append(others, entry)
		}
	}
	folded, err := json.Marshal(agentFields)
	return append(others, agentEntry(o, string(folded))), err
}

func agentEntry(o *object, fields string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{
		Manager: inspect.FieldManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: o.APIVersion,
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(fields),
	}
}
