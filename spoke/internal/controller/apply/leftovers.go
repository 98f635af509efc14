package apply

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// leftover is a field or list entry of a live object that the spec lacks, and that an apply wouldn't
// remove. Someone else has added it, or the API server has defaulted it.
type leftover struct {
	path fieldPath
	// value is what an apply would leave of it.
	value any
}

// content returns the top-level fields of an object, except its identity, metadata and status.
func content(obj *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(obj.Object)
	for _, name := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(fields, name)
	}
	return fields
}

// leftoversOf lists what an apply of want would keep of live, beyond want's own fields.
func leftoversOf(want, live *unstructured.Unstructured) []leftover {
	agent, others := ownersOf(live)
	return leftoversIn(nil, content(want), content(live), agent, others)
}

func leftoversIn(path fieldPath, want, live any, agent, others fieldTree) (found []leftover) {
	if ownedWhole(want, agent, others) {
		return nil
	}
	for _, c := range childrenOf(live, agent, others) {
		childPath := append(slices.Clone(path), c.step)
		if wanted := childAt(want, c.step); wanted != nil {
			found = append(found, leftoversIn(childPath, wanted, c.value, agent[c.step], others[c.step])...)
		} else if value := afterPruning(c, agent[c.step], others[c.step]); value != nil {
			found = append(found, leftover{childPath, value})
		}
	}
	return found
}

// ownedWhole reports whether want replaces a value as a whole, as a Service's selector does. The managers of such
// a value own nothing below it. The same goes for the manager of an empty struct, which is therefore taken apart.
func ownedWhole(want any, agent, others fieldTree) bool {
	fields, _ := want.(map[string]any)
	return len(fields) > 0 && len(agent) == 0 && others != nil && len(others) == 0
}

// afterPruning returns what remains of c once the agent stops applying it, or nil.
func afterPruning(c child, agent, others fieldTree) any {
	_, othersOwnItself := others["."]
	switch {
	case agent == nil:
		return c.value
	case others == nil, strings.HasPrefix(c.step, "k:") && len(others) > 0 && !othersOwnItself:
		return nil
	case len(agent) == 0:
		return c.value
	}
	var rest any
	for _, inner := range childrenOf(c.value, agent, others) {
		if value := afterPruning(inner, agent[inner.step], others[inner.step]); value != nil {
			rest = withChild(rest, fieldPath{inner.step}, value)
		}
	}
	return rest
}

// child is a field of a map, or an entry of a list that is merged by key.
type child struct {
	step  string
	value any
}

// childrenOf returns nothing for a scalar, or for a list whose key no manager names.
func childrenOf(value any, agent, others fieldTree) (children []child) {
	switch v := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			children = append(children, child{"f:" + name, v[name]})
		}
	case []any:
		steps := slices.Concat(slices.Sorted(maps.Keys(agent)), slices.Sorted(maps.Keys(others)))
		i := slices.IndexFunc(steps, func(step string) bool { return keyOf(step) != nil })
		if i < 0 {
			return nil
		}
		for _, item := range v {
			// Build the key, because an entry that a webhook has added has no manager.
			fields, _ := item.(map[string]any)
			key := map[string]any{}
			for name := range keyOf(steps[i]) {
				key[name] = fields[name]
			}
			encoded, _ := json.Marshal(key) // It was decoded from JSON.
			children = append(children, child{"k:" + string(encoded), item})
		}
	}
	return children
}

// keyOf decodes the key in a step into a list. It is nil for any other step.
func keyOf(step string) (key map[string]json.RawMessage) {
	if encoded, ok := strings.CutPrefix(step, "k:"); ok && json.Unmarshal([]byte(encoded), &key) == nil {
		return key
	}
	return nil
}

func indexOf(items []any, step string) int {
	key := keyOf(step)
	return slices.IndexFunc(items, func(item any) bool {
		fields, ok := item.(map[string]any)
		// A port with no protocol is a TCP port, and mustn't match the UDP port of the same number.
		if protocol, keyed := key["protocol"]; keyed && fields["protocol"] == nil && string(protocol) != `"TCP"` {
			return false
		}
		return ok && key != nil && hasKey(fields, key)
	})
}

func childAt(parent any, step string) any {
	switch v := parent.(type) {
	case map[string]any:
		return v[strings.TrimPrefix(step, "f:")]
	case []any:
		if i := indexOf(v, step); i >= 0 {
			return v[i]
		}
	}
	return nil
}

// withChild puts value at path below parent, which it may modify. It returns the new parent.
func withChild(parent any, path fieldPath, value any) any {
	if len(path) == 0 {
		return value
	}
	if name, ok := strings.CutPrefix(path[0], "f:"); ok {
		fields, _ := parent.(map[string]any)
		if fields == nil {
			fields = map[string]any{}
		}
		fields[name] = withChild(fields[name], path[1:], value)
		return fields
	}
	items, _ := parent.([]any)
	if i := indexOf(items, path[0]); i >= 0 {
		items[i] = withChild(items[i], path[1:], value)
		return items
	}
	return append(items, value)
}

// withLeftovers returns the content of want, with some leftovers added.
func withLeftovers(want *unstructured.Unstructured, leftovers []leftover) map[string]any {
	fields := runtime.DeepCopyJSON(content(want))
	for _, l := range leftovers {
		withChild(fields, l.path, l.value)
	}
	return fields
}
