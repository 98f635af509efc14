package view

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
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
	was, is := maps.Clone(from.Fields), maps.Clone(to.Fields)
	var objects []string
	if to.Workload.Kind == v1alpha1.ManifestWorkloadKind {
		before, _ := was["objects"].(map[string]any)
		after, _ := is["objects"].(map[string]any)
		objects = objectChanges(before, after)
		delete(was, "objects")
		delete(is, "objects")
	}
	return slices.Concat(
		differences("", generic(was), generic(is)),
		objects,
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
		for _, key := range sets.List(sets.KeySet(mapA).Union(sets.KeySet(mapB))) {
			found = append(found, differences(childPath(path, key), mapA[key], mapB[key])...)
		}
	case isListA && isListB && len(listA) == len(listB):
		for i := range listA {
			found = append(found, differences(fmt.Sprintf("%s[%d]", path, i), listA[i], listB[i])...)
		}
	case written(a) == written(b):
	case strings.Contains(written(a), "\n") && strings.Contains(written(b), "\n"):
		found = []string{changedLines(path, written(a), written(b))}
	default:
		found = []string{fmt.Sprintf("%s: %s → %s", text.Line(path, maxValue), text.Line(written(a), maxValue), text.Line(written(b), maxValue))}
	}
	return found
}

func childPath(path, key string) string {
	if path == "" || strings.HasPrefix(key, "[") {
		return path + key
	}
	return path + "." + key
}

// changedLines leaves out the lines with which both texts start and end, as most of a config file does.
func changedLines(path, from, to string) string {
	was, is, first := strings.Split(from, "\n"), strings.Split(to, "\n"), 1
	for len(was) > 0 && len(is) > 0 && was[0] == is[0] {
		was, is, first = was[1:], is[1:], first+1
	}
	for len(was) > 0 && len(is) > 0 && was[len(was)-1] == is[len(is)-1] {
		was, is = was[:len(was)-1], is[:len(is)-1]
	}
	show := func(lines []string) string {
		if len(lines) == 0 {
			return written(nil)
		}
		return written(text.Line(strings.Join(lines, " ⏎ "), maxValue))
	}
	return fmt.Sprintf("%s, line %d: %s → %s", text.Line(path, maxValue), first, show(was), show(is))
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
