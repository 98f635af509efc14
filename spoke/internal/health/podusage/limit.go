package podusage

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// otherFieldsBytes allows for a report's fields besides its entries.
const otherFieldsBytes = 4 << 10

// Bundle is the result of Entries, with its workload's namespace.
type Bundle struct {
	Namespace string
	Entries   []v1alpha1.UsageEntry
}

// Limit returns the entries that fit in one report, and how many Bundles it left out. It takes a Bundle from
// each namespace in turn, so that one tenant can't push out another's.
func Limit(bundles []Bundle) (entries []v1alpha1.UsageEntry, omitted int32) {
	type ranked struct {
		Bundle
		turn int
	}
	byName := slices.SortedFunc(slices.Values(bundles), func(a, b Bundle) int { return cmp.Compare(a.Entries[0].Bundle, b.Entries[0].Bundle) })
	queue, turns := make([]ranked, len(byName)), map[string]int{}
	for i, b := range byName {
		queue[i] = ranked{b, turns[b.Namespace]}
		turns[b.Namespace]++
	}
	slices.SortStableFunc(queue, func(a, b ranked) int { return cmp.Compare(a.turn, b.turn) })

	size := otherFieldsBytes
	for _, b := range queue {
		data, err := json.Marshal(b.Entries)
		if err != nil || len(entries)+len(b.Entries) > v1alpha1.MaxUsageEntries || size+len(data) > v1alpha1.MaxUsageBytes {
			omitted++
			continue
		}
		entries, size = append(entries, b.Entries...), size+len(data)
	}
	return entries, omitted
}
