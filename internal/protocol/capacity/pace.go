package capacity

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const (
	// minorBeats is how many heartbeats must pass after a report before a minor change gets its own.
	minorBeats = 6
	// A minor change moves no figure by more than one part in minorParts.
	minorParts = 10
)

// Pacer keeps a busy cluster from reporting at every heartbeat. The hub loses little by that: it reserves room for
// its own pods until a report includes them. The zero value is ready for use.
type Pacer struct{ beatsToWait int }

// Due reports whether measured should replace the report that the hub has. Call it once for each heartbeat.
func (p *Pacer) Due(reported, measured *v1alpha1.Capacity) bool {
	p.beatsToWait = max(0, p.beatsToWait-1)
	if equality.Semantic.DeepEqual(reported, measured) || p.beatsToWait > 0 && minorChange(*reported, *measured) {
		return false
	}
	p.beatsToWait = minorBeats
	return true
}

// minorChange reports whether only the free room differs, and that by little: in total, and on the emptiest node of each sort.
func minorChange(before, after v1alpha1.Capacity) bool {
	if strings.HasSuffix(before.Counted, cutShort) {
		// The hub then takes scheduled pods to be in the report.
		return false
	}
	was, is := emptiest(before.NodeShapes), emptiest(after.NodeShapes)
	if !near(Decode(before.Free), Decode(after.Free)) || len(was) != len(is) {
		return false
	}
	for sort, free := range was {
		if !near(free, is[sort]) {
			return false
		}
	}
	after.Free, after.NodeShapes, after.Counted = before.Free, before.NodeShapes, before.Counted
	return equality.Semantic.DeepEqual(before, after)
}

// emptiest returns the most that one node has free of each resource, by the nodes' taints and labels.
func emptiest(shapes []v1alpha1.NodeShape) map[string]Amounts {
	bySort := map[string]Amounts{}
	for _, s := range shapes {
		sort := fmt.Sprint(s.Taints, s.Labels)
		if bySort[sort] == nil {
			bySort[sort] = Amounts{}
		}
		for name, n := range Decode(s.Free) {
			bySort[sort][name] = max(bySort[sort][name], n)
		}
	}
	return bySort
}

func near(a, b Amounts) bool {
	for _, amounts := range []Amounts{a, b} {
		for name := range amounts {
			if low, high := min(a[name], b[name]), max(a[name], b[name]); high-low > high/minorParts {
				return false
			}
		}
	}
	return true
}
