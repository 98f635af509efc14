package view

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// objectChanges compares two versions of a ManifestWorkload's objects. A new chart version edits a
// label on every object, so a change that several objects share is listed once, after the others.
func objectChanges(from, to map[string]any) (changes []string) {
	affected := map[string][]string{}
	for _, key := range sets.List(sets.KeySet(from).Union(sets.KeySet(to))) {
		name := text.Line(key, maxValueLength)
		switch before, after := from[key], to[key]; {
		case before == nil:
			changes = append(changes, name+" added")
		case after == nil && isKept(before):
			changes = append(changes, name+" leaves the spec, and stays on the clusters")
		case after == nil:
			changes = append(changes, name+" removed")
		case !reflect.DeepEqual(before, after):
			found := differences("", keyListsByName(before), keyListsByName(after))
			if len(found) == 0 {
				found = []string{"the order of a list, or an empty field, changed"}
			}
			for _, change := range found {
				affected[change] = append(affected[change], name)
			}
		}
	}
	for _, change := range slices.SortedFunc(maps.Keys(affected), func(a, b string) int {
		return cmp.Or(len(affected[a])-len(affected[b]), slices.Compare(affected[a], affected[b]), cmp.Compare(a, b))
	}) {
		subject := affected[change][0]
		if n := len(affected[change]); n > 1 {
			subject = text.Count(n, "object")
		}
		changes = append(changes, subject+": "+change)
	}
	return changes
}

func isKept(object any) bool {
	content, _ := object.(map[string]any)
	o := unstructured.Unstructured{Object: content}
	return protocol.Kept(o.GroupVersionKind().GroupKind(), o.GetAnnotations())
}

// keyListsByName turns each list of named items into a map with keys such as "[app]", so that an added
// container or variable shows as one change and not as a whole new list.
func keyListsByName(value any) any {
	switch value := value.(type) {
	case map[string]any:
		fields := map[string]any{}
		for key, field := range value {
			fields[key] = keyListsByName(field)
		}
		return fields
	case []any:
		items, named := lists.Map(value, keyListsByName), map[string]any{}
		for _, item := range items {
			fields, _ := item.(map[string]any)
			name, _ := fields["name"].(string)
			if name == "" || named["["+name+"]"] != nil {
				return items
			}
			if fields = maps.Clone(fields); len(fields) > 1 {
				delete(fields, "name")
			}
			named["["+name+"]"] = fields
		}
		return named
	default:
		return value
	}
}
