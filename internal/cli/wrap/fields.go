package wrap

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/kinds/manifests"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

func keyOf(d *manifest.Document) string { return manifests.Key(d.Object) }

// kindOf gives the kind as a key spells it, such as deployment.apps.
func kindOf(d *manifest.Document) string {
	kind, _, _ := strings.Cut(keyOf(d), "/")
	return kind
}

func keysOf(documents []*manifest.Document) []string {
	keys := make([]string, len(documents))
	for i, d := range documents {
		keys[i] = keyOf(d)
	}
	return keys
}

func list(documents []*manifest.Document) string { return text.List(keysOf(documents)) }

// stringAt is "" for a field that is absent or isn't a string. Unlike GetAnnotations, it works if a sibling field
// isn't a string.
func stringAt(object map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(object, path...)
	return value
}

// mapsAt returns the maps in a list field. They aren't copies.
func mapsAt(object map[string]any, path ...string) (found []map[string]any) {
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	items, _ := value.([]any)
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok {
			found = append(found, fields)
		}
	}
	return found
}

// removeKeys removes keys from the map at path. If that empties the map, it removes the map too.
func removeKeys(object map[string]any, path, keys []string) {
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	fields, _ := value.(map[string]any)
	before := len(fields)
	for _, key := range keys {
		delete(fields, key)
	}
	if before > 0 && len(fields) == 0 {
		unstructured.RemoveNestedField(object, path...)
	}
}
