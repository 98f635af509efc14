package apply

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestRejectedLeftovers(t *testing.T) {
	for name, c := range map[string]struct {
		leftovers string
		invalid   func(has func(string) bool) bool
		want      string
	}{
		"no clash":         {"a b c", func(func(string) bool) bool { return false }, ""},
		"an invalid spec":  {"a b c", func(func(string) bool) bool { return true }, ""},
		"two clashes":      {"a b c d e", func(has func(string) bool) bool { return has("b") || has("e") }, "b e"},
		"a required field": {"class port other", func(has func(string) bool) bool { return has("port") || !has("class") }, "port"},
		"a sidecar that needs a later volume": {"sidecar port volume", func(has func(string) bool) bool {
			return has("port") || has("sidecar") && !has("volume")
		}, "port"},
	} {
		var leftovers []leftover
		for field := range strings.FieldsSeq(c.leftovers) {
			leftovers = append(leftovers, leftover{fieldPath{`k:{"name":"` + field + `"}`}, field})
		}
		rejected, err := rejectedLeftovers(leftovers, func(kept []leftover) (bool, error) {
			return !c.invalid(func(field string) bool {
				return slices.ContainsFunc(kept, func(l leftover) bool { return l.value == field })
			}), nil
		})
		var got []string
		for _, l := range rejected {
			field, _ := l.value.(string)
			got = append(got, field)
		}
		if slices.Sort(got); strings.Join(got, " ") != c.want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}

func TestTheSearchForClashesIsBounded(t *testing.T) {
	leftovers := make([]leftover, 1000)
	for i := range leftovers {
		leftovers[i].value = strconv.Itoa(i)
	}
	dryRuns := 0
	rejected, err := rejectedLeftovers(leftovers, func(kept []leftover) (bool, error) {
		dryRuns++
		return len(kept) == 0, nil
	})
	if dryRuns > maxClashDryRuns || len(rejected) != len(leftovers) || err != nil {
		t.Errorf("%d dry runs rejected %d leftovers: %v", dryRuns, len(rejected), err)
	}
}
