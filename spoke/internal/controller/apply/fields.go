package apply

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// fieldTree is a FieldsV1: "f:name" leads into a map, "k:{…}" into a list by key, and "v:…" into a
// set. A tree without such children owns its value whole.
type fieldTree map[string]fieldTree

// fieldPath leads to one field of a fieldTree, as in {"f:spec", "f:ports", `k:{"port":80,"protocol":"TCP"}`}.
type fieldPath []string

// pathOf is the path through maps with those keys.
func pathOf(names ...string) fieldPath {
	path := make(fieldPath, len(names))
	for i, name := range names {
		path[i] = "f:" + name
	}
	return path
}

func treeOf(entry metav1.ManagedFieldsEntry) fieldTree {
	tree := fieldTree{}
	if entry.FieldsV1 != nil {
		_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &tree) // The API server stores only entries that decode.
	}
	return tree
}

// ownersOf returns the fields of obj that the agent owns, and the fields that others own. A field may be in both.
func ownersOf(obj metav1.Object) (agent, others fieldTree) {
	agent, others = fieldTree{}, fieldTree{}
	for _, entry := range obj.GetManagedFields() {
		if inspect.IsAgentEntry(entry) {
			agent.merge(treeOf(entry))
		} else {
			others.merge(treeOf(entry))
		}
	}
	return agent, others
}

// at returns the subtree at path, or nil if t has nothing there.
func (t fieldTree) at(path fieldPath) fieldTree {
	for _, step := range path {
		t = t[step]
	}
	return t
}

// add puts one field into t.
func (t fieldTree) add(path fieldPath) {
	for _, step := range path {
		if t[step] == nil {
			t[step] = fieldTree{}
		}
		t = t[step]
	}
}

// firstUnownedField returns the path of a field of want that isn't among the owned ones, or "".
func firstUnownedField(want map[string]any, owned string) string {
	var tree fieldTree
	if err := json.Unmarshal([]byte(owned), &tree); err != nil {
		return "metadata.managedFields"
	}
	// No manager owns an object's identity.
	want = maps.Clone(want)
	metadata, _ := want["metadata"].(map[string]any)
	want["metadata"] = map[string]any{"labels": metadata["labels"], "annotations": metadata["annotations"]}
	delete(want, "apiVersion")
	delete(want, "kind")
	return strings.TrimPrefix(tree.missingInMap(want), ".")
}

func (t fieldTree) missingPath(value any) string {
	if len(t) == 0 {
		return ""
	}
	switch v := value.(type) {
	case map[string]any:
		return t.missingInMap(v)
	case []any:
		return t.missingInList(v)
	default:
		return ""
	}
}

func (t fieldTree) missingInMap(m map[string]any) string {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		child, ok := t["f:"+key]
		// Nobody owns an empty list.
		if items, isList := m[key].([]any); !ok && m[key] != nil && (!isList || len(items) > 0) {
			return "." + key
		}
		if path := child.missingPath(m[key]); path != "" {
			return "." + key + path
		}
	}
	return ""
}

func (t fieldTree) missingInList(items []any) string {
	for i, item := range items {
		child, ok := t.item(item)
		if !ok {
			return fmt.Sprintf("[%d]", i)
		}
		if path := child.missingPath(item); path != "" {
			return fmt.Sprintf("[%d]%s", i, path)
		}
	}
	return ""
}

// item finds a list item's subtree. A key field that the item leaves to its default matches any value.
func (t fieldTree) item(item any) (fieldTree, bool) {
	fields, isMap := item.(map[string]any)
	if !isMap {
		value, _ := json.Marshal(item)
		child, ok := t["v:"+string(value)]
		return child, ok
	}
	for _, name := range slices.Sorted(maps.Keys(t)) {
		var key map[string]json.RawMessage
		if encoded, ok := strings.CutPrefix(name, "k:"); ok && json.Unmarshal([]byte(encoded), &key) == nil && hasKey(fields, key) {
			return t[name], true
		}
	}
	return nil, false
}

func hasKey(fields map[string]any, key map[string]json.RawMessage) bool {
	for name, encoded := range key {
		if value, set := fields[name]; set {
			if wanted, _ := json.Marshal(value); string(wanted) != string(encoded) {
				return false
			}
		}
	}
	return true
}

// merge adds other's fields to t.
func (t fieldTree) merge(other fieldTree) {
	for name, child := range other {
		if t[name] == nil {
			t[name] = fieldTree{}
		}
		t[name].merge(child)
	}
}

// remove takes one field out of t, and with it the maps that would be left empty. An empty tree would own its whole value.
func (t fieldTree) remove(path []string) (removed bool) {
	child, ok := t[path[0]]
	if !ok || len(path) > 1 && !child.remove(path[1:]) {
		return false
	}
	if _, itself := child["."]; len(path) == 1 || len(child) == 0 || itself && len(child) == 1 {
		delete(t, path[0])
	}
	return true
}

// ownsAnyFieldOf reports whether t has a field that an object sets, other than its metadata.
func (t fieldTree) ownsAnyFieldOf(object map[string]any) bool {
	object = maps.Clone(object)
	delete(object, "metadata")
	return len(t) > 0 && t.overlaps(object)
}

func (t fieldTree) overlaps(value any) bool {
	switch v := value.(type) {
	case map[string]any:
		for key, inner := range v {
			if child, ok := t["f:"+key]; ok && child.overlaps(inner) {
				return true
			}
		}
	case []any:
		for _, item := range v {
			if child, ok := t.item(item); ok && child.overlaps(item) {
				return true
			}
		}
	}
	return len(t) == 0
}
