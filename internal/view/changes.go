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

// maxValueLength is long enough for an image with its digest.
const maxValueLength = 160

// Changes says how one revision differs from another. For a ConfigMap or a Secret it gives only the name, never data.
func Changes(from, to *revision.Content) []string {
	changes := SpecChanges(from, to)
	for _, input := range to.ChangedInputs(from) {
		changes = append(changes, input+" changed")
	}
	before, after := propagatedInputs(from), propagatedInputs(to)
	for _, input := range sets.List(after.Difference(before)) {
		changes = append(changes, input+" is propagated")
	}
	for _, input := range sets.List(before.Difference(after)) {
		changes = append(changes, input+" is no longer propagated")
	}
	return changes
}

func propagatedInputs(c *revision.Content) sets.Set[string] {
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
	before, after := maps.Clone(from.Fields), maps.Clone(to.Fields)
	var objects []string
	if to.Workload.Kind == v1alpha1.ManifestWorkloadKind {
		oldObjects, _ := before["objects"].(map[string]any)
		newObjects, _ := after["objects"].(map[string]any)
		objects = objectChanges(oldObjects, newObjects)
		delete(before, "objects")
		delete(after, "objects")
	}
	return slices.Concat(
		differences("", asJSON(before), asJSON(after)),
		objects,
		differences("overrides", asJSON(from.Overrides), asJSON(to.Overrides)),
		restartChange(from.RestartedAt, to.RestartedAt),
		differences("metadata.labels", asJSON(from.Labels), asJSON(to.Labels)),
		differences("metadata.annotations", asJSON(from.Annotations), asJSON(to.Annotations)),
	)
}

func restartChange(from, to string) []string {
	switch {
	case from == to:
		return nil
	case from < to:
		return []string{"restarted at " + text.Line(to, maxValueLength)}
	default:
		return []string{"the restart at " + text.Line(from, maxValueLength) + " is undone, which replaces the pods that it started"}
	}
}

// asJSON converts part of a revision to decoded JSON, the form in which revisions are stored.
func asJSON[T any](part T) (value any) {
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
	case formatValue(a) == formatValue(b):
	case strings.Contains(formatValue(a), "\n") && strings.Contains(formatValue(b), "\n"):
		found = []string{changedLines(path, formatValue(a), formatValue(b))}
	default:
		found = []string{fmt.Sprintf("%s: %s → %s", text.Line(path, maxValueLength), text.Line(formatValue(a), maxValueLength), text.Line(formatValue(b), maxValueLength))}
	}
	return found
}

func childPath(path, key string) string {
	if path == "" || strings.HasPrefix(key, "[") {
		return path + key
	}
	return path + "." + key
}

// changedLines compares two multi-line values, such as config files. It omits their common first and last lines.
func changedLines(path, from, to string) string {
	before, after, first := strings.Split(from, "\n"), strings.Split(to, "\n"), 1
	for len(before) > 0 && len(after) > 0 && before[0] == after[0] {
		before, after, first = before[1:], after[1:], first+1
	}
	for len(before) > 0 && len(after) > 0 && before[len(before)-1] == after[len(after)-1] {
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	show := func(lines []string) string {
		if len(lines) == 0 {
			return formatValue(nil)
		}
		return formatValue(text.Line(strings.Join(lines, " ⏎ "), maxValueLength))
	}
	return fmt.Sprintf("%s, line %d: %s → %s", text.Line(path, maxValueLength), first, show(before), show(after))
}

func formatValue(value any) string {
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
