package capacity

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const (
	// keyLength is how much of the hash that ends a Bundle's name identifies it in a report.
	keyLength = 12
	cutShort  = "..."
)

func keyOf(bundle string) string { return bundle[max(0, len(bundle)-keyLength):] }

func encodeCounted(pods map[string]int) string {
	var words []string
	length := len(cutShort)
	for _, bundle := range slices.Sorted(maps.Keys(pods)) {
		word := keyOf(bundle) + "=" + strconv.Itoa(pods[bundle])
		if length += len(word) + 1; length > v1alpha1.MaxCountedLength {
			words = append(words, cutShort)
			break
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// Counted says how many pods of each Bundle a report includes. The report itself has these numbers, because a
// Bundle's status is written at a different time. By the status, a pod could be counted twice or not at all.
type Counted struct {
	pods     map[string]int32
	complete bool
}

// CountedOf reads a report, and skips malformed entries.
func CountedOf(report *v1alpha1.Capacity) Counted {
	c := Counted{pods: map[string]int32{}, complete: !strings.HasSuffix(report.Counted, cutShort)}
	for word := range strings.FieldsSeq(report.Counted) {
		key, number, _ := strings.Cut(word, "=")
		if pods, err := strconv.ParseInt(number, 10, 32); err == nil {
			c.pods[key] = int32(max(0, pods))
		}
	}
	return c
}

// Pods returns how many of a Bundle's pods are scheduled.
func (c Counted) Pods(bundle string) int32 { return c.pods[keyOf(bundle)] }

// Pending returns how many of a Bundle's expected pods will use capacity that the report still shows as free.
func (c Counted) Pending(bundle string, expected int32, status *v1alpha1.BundleStatus) int64 {
	counted, listed := c.pods[keyOf(bundle)]
	if !listed && !c.complete {
		counted = status.ScheduledReplicas
	}
	return max(0, int64(expected)-int64(counted))
}
