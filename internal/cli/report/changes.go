package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/internal/revision"
	"github.com/flotilla-fleet/flotilla/internal/text"
)

// maxValue leaves room for an image with its digest.
const maxValue = 160

// Changes says how one revision differs from another. Of a ConfigMap or a Secret it gives only the name.
func Changes(from, to *revision.Content) []string {
	changes := SpecChanges(from, to)
	for _, input := range to.ChangedInputs(from) {
		changes = append(changes, input+" changed")
	}
	was, is := travelling(from), travelling(to)
	for _, input := range sets.List(is.Difference(was)) {
		changes = append(changes, input+" travels")
	}
	for _, input := range sets.List(was.Difference(is)) {
		changes = append(changes, input+" no longer travels")
	}
	return changes
}

func travelling(c *revision.Content) sets.Set[string] {
	all := sets.New[string]()
	for name := range c.ConfigMaps {
		all.Insert("ConfigMap/" + name)
	}
	for _, name := range slices.AppendSeq(slices.Clone(c.PullSecrets), maps.Keys(c.SecretVersions)) {
		all.Insert("Secret/" + name)
	}
	return all
}

// SpecChanges is the part of Changes that is in the workload itself: "image: a → b".
func SpecChanges(from, to *revision.Content) []string {
	return slices.Concat(
		differences("", generic(from.Fields), generic(to.Fields)),
		differences("overrides", generic(from.Overrides), generic(to.Overrides)),
		differences("metadata.labels", generic(from.Labels), generic(to.Labels)),
		differences("metadata.annotations", generic(from.Annotations), generic(to.Annotations)),
	)
}

// generic turns a part of a revision into decoded JSON, which is how it was stored.
func generic[T any](part T) (value any) {
	data, _ := json.Marshal(part)
	_ = json.Unmarshal(data, &value)
	return value
}

func differences(path string, a, b any) (found []string) {
	mapA, isMapA := a.(map[string]any)
	mapB, isMapB := b.(map[string]any)
	listA, isListA := a.([]any)
	listB, isListB := b.([]any)
	switch {
	case isMapA && (isMapB || b == nil), isMapB && a == nil:
		if path != "" {
			path += "."
		}
		for _, key := range sets.List(sets.KeySet(mapA).Union(sets.KeySet(mapB))) {
			found = append(found, differences(path+key, mapA[key], mapB[key])...)
		}
	case isListA && isListB && len(listA) == len(listB):
		for i := range listA {
			found = append(found, differences(fmt.Sprintf("%s[%d]", path, i), listA[i], listB[i])...)
		}
	case written(a) != written(b):
		found = []string{fmt.Sprintf("%s: %s → %s", text.Line(path, maxValue), text.Line(written(a), maxValue), text.Line(written(b), maxValue))}
	}
	return found
}

func written(value any) string {
	switch v := value.(type) {
	case nil:
		return "(none)"
	case string:
		return cmp.Or(v, `""`)
	default:
		data, _ := json.Marshal(v)
		return string(data)
	}
}
