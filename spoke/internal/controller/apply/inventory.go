package apply

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// inventoryRecord is a ManifestWorkload's inventory. It is read from the AppliedBundle only once,
// because the cached AppliedBundle may lag behind the agent's own writes.
type inventoryRecord struct {
	inventory []v1alpha1.InventoryEntry
	// saved is the status of the AppliedBundle whose UID is savedIn.
	saved   v1alpha1.AppliedBundleStatus
	savedIn types.UID
	// rebuilt is true once a removal has looked for objects that a lost inventory would have listed.
	rebuilt bool
}

// load reads the inventory. If the AppliedBundle was deleted and created again, the entries already in memory are kept.
func (r *inventoryRecord) load(applied *v1alpha1.AppliedBundle) {
	if r.savedIn == applied.UID {
		return
	}
	r.saved, r.savedIn = *applied.Status.DeepCopy(), applied.UID
	for _, entry := range applied.Status.DeepCopy().Inventory {
		if r.entry(entry.ObjectReference) == nil {
			r.inventory = append(r.inventory, entry)
		}
	}
}

func (r *inventoryRecord) entry(ref v1alpha1.ObjectReference) *v1alpha1.InventoryEntry {
	for i := range r.inventory {
		if protocol.SameObject(r.inventory[i].ObjectReference, ref) {
			return &r.inventory[i]
		}
	}
	return nil
}

func (r *inventoryRecord) record(o *object) *v1alpha1.InventoryEntry {
	entry := r.entry(o.ObjectReference)
	if entry == nil {
		r.inventory = append(r.inventory, v1alpha1.InventoryEntry{})
		entry = &r.inventory[len(r.inventory)-1]
	}
	entry.ObjectReference, entry.Divided = o.ObjectReference, o.isScaleTarget
	return entry
}

func (r *inventoryRecord) drop(o *object) {
	r.inventory = slices.DeleteFunc(r.inventory, func(e v1alpha1.InventoryEntry) bool { return protocol.SameObject(e.ObjectReference, o.ObjectReference) })
}

func (r *inventoryRecord) references() []v1alpha1.ObjectReference {
	refs := make([]v1alpha1.ObjectReference, len(r.inventory))
	for i, entry := range r.inventory {
		refs[i] = entry.ObjectReference
	}
	return refs
}
