package apply

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// takeOver makes the agent the only manager of an object's spec and data, so that its next apply also removes
// other managers' fields. An adopted object loses its owner references, because deleting the former owner
// would delete the object. The agent also takes the fields in unowned.
func (p *pass) takeOver(ctx context.Context, o *object, unowned fieldTree) error {
	live := o.kind.New()
	if err := p.steps.reader().Get(ctx, client.ObjectKeyFromObject(o.want), live); err != nil {
		return err
	}
	entries, err := foldManagers(live.GetManagedFields(), o, p.isManifestWorkload(), unowned)
	if err != nil {
		return err
	}
	var patch struct {
		Metadata struct {
			UID             types.UID                   `json:"uid"`
			ResourceVersion string                      `json:"resourceVersion"`
			ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields"`
			OwnerReferences []metav1.OwnerReference     `json:"ownerReferences"`
		} `json:"metadata"`
	}
	patch.Metadata.UID, patch.Metadata.ResourceVersion, patch.Metadata.ManagedFields = o.live.GetUID(), live.GetResourceVersion(), entries
	if !o.adopt {
		patch.Metadata.OwnerReferences = live.GetOwnerReferences()
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return p.steps.writer().Patch(ctx, live, client.RawPatch(types.MergePatchType, body))
}

// restartedAtPath is the annotation of kubectl rollout restart. Removing it would restart the pods again.
var restartedAtPath = []string{"f:spec", "f:template", "f:metadata", "f:annotations", "f:kubectl.kubernetes.io/restartedAt"}

// foldManagers moves the fields of other managers to the agent. With asWritten, for a user's own
// manifest, it takes only the fields of managers that set a desired field. That leaves alone a
// controller that binds a volume, injects a certificate or scales.
func foldManagers(entries []metav1.ManagedFieldsEntry, o *object, asWritten bool, unowned fieldTree) ([]metav1.ManagedFieldsEntry, error) {
	agentFields := fieldTree{}
	agentFields.merge(unowned)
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
	return append(others, metav1.ManagedFieldsEntry{
		Manager: inspect.FieldManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: o.APIVersion,
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(folded)),
	}), err
}
