package apply

import (
	"cmp"
	"slices"
	"strings"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// addedFields lists the fields of the spec's containers that others have set and the spec doesn't. It finds
// them in managedFields, so it sees no value.
func addedFields(bundle string, objects []*object) (added []v1alpha1.AddedField) {
	for _, o := range objects {
		path, makesPods := podSpecPath(o)
		if !makesPods || o.live == nil || !owns(bundle, o.live) {
			continue
		}
		// The cache keeps no pod template of a ManifestWorkload's objects.
		if !o.kind.Dynamic() && hasStaleAccount(o) {
			added = append(added, v1alpha1.AddedField{Object: o.ObjectReference, Field: "serviceAccountName"})
		}
		for _, entry := range o.live.GetManagedFields() {
			if !inspect.IsForeignSpecEntry(entry) {
				continue
			}
			for _, f := range addedToContainers(mapAt(o.want.Object, path...), treeOf(entry).at(pathOf(path...))) {
				f.Object, f.Manager = o.ObjectReference, text.Line(entry.Manager, v1alpha1.MaxFieldLength)
				added = append(added, f)
			}
		}
	}
	// The same fields must give the same status, or it would be written again.
	slices.SortFunc(added, func(a, b v1alpha1.AddedField) int {
		return cmp.Or(cmp.Compare(a.Object.Kind, b.Object.Kind), cmp.Compare(a.Object.Name, b.Object.Name),
			cmp.Compare(a.Container, b.Container), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Manager, b.Manager))
	})
	return slices.Compact(added)
}

// addedToContainers compares a manager's fields of a pod spec with the desired pod spec. It sets only Container and Field.
func addedToContainers(pod map[string]any, foreign fieldTree) (added []v1alpha1.AddedField) {
	for _, list := range []string{"initContainers", "containers"} {
		for step, fields := range foreign["f:"+list] {
			container, _ := childAt(pod[list], step).(map[string]any)
			name, desired := container["name"].(string)
			if !desired {
				continue
			}
			for _, path := range fields.absentFrom(container) {
				added = append(added, v1alpha1.AddedField{Container: name, Field: text.Line(strings.TrimPrefix(path, "."), v1alpha1.MaxFieldLength)})
			}
		}
	}
	return added
}

// absentFrom returns the paths of the fields that t has and want lacks, such as ".resources.limits".
// A path ends at a list, because the key of an entry is one of its values.
func (t fieldTree) absentFrom(want any) (paths []string) {
	for step, below := range t {
		inner := []string{""}
		if wanted := childAt(want, step); wanted != nil {
			inner = below.absentFrom(wanted)
		}
		if name, isField := strings.CutPrefix(step, "f:"); isField {
			for _, path := range inner {
				paths = append(paths, "."+name+path)
			}
		} else if step != "." && len(inner) > 0 {
			return []string{""}
		}
	}
	return paths
}
