package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// shownClusters is how many clusters text.List names.
const shownClusters = 3

// reasons returns Result.Reasons.
func (p *planner) reasons() map[string]string {
	reasons := make(map[string]string, len(p.slots))
	for _, s := range p.slots {
		reasons[s.Name] = s.reason()
	}
	return reasons
}

func (s *slot) reason() string {
	switch {
	case s.target >= s.most || s.tier == tierFailed:
		return s.why
	case s.tier == tierReluctant:
		return "it has a PreferNoSelect taint, so it is used last"
	case s.tier == tierUnlabelled:
		return "it lacks the label of spreadBy, so it is used last"
	case s.target == 0:
		return "the other clusters take all the replicas"
	default:
		return "it has its part of the count"
	}
}

// explain makes the Placed condition. It names the most pressing state only.
func (p *planner) explain(res *Result) (placed bool, reason, message string) {
	surplus := func(s *slot) int64 { return s.next - s.target }
	leaving := where(p.slots, func(s *slot) bool { return surplus(s) > 0 && (!s.away || s.tier == tierOut) })
	replaced := where(p.slots, func(s *slot) bool { return surplus(s) > 0 && s.away && s.tier != tierOut })
	silent := where(p.slots, func(s *slot) bool { return !s.Live && s.target > 0 })
	spilled := where(p.slots, func(s *slot) bool { return s.why == whySpilled && s.target >= s.most })
	summary := fmt.Sprintf("%s on %s.", text.Count(res.Desired, "replica"),
		text.Count(sum(p.slots, func(s *slot) int64 { return min(1, s.target) }), "cluster")) + p.unsupported()
	pinned := p.explainPinned()

	switch {
	case pinned != "":
		return false, v1alpha1.ReasonPinned, pinned
	case len(silent) > 0 && p.Silence.Braked && p.Policy.failover.enabled:
		return false, v1alpha1.ReasonFailoverHeld, fmt.Sprintf(
			"Failover from %s is held: most of the fleet is silent, so the hub is the likelier fault. "+
				"To replace a cluster's share anyway: kubectl flotilla drain CLUSTER", list(silent))
	case res.Unplaced > 0:
		message = fmt.Sprintf("No cluster for %s. %s", text.Count(res.Unplaced, "replica"), p.whyNoRoom())
		if p.awaitsData {
			message += " spec.volumes is Pinned, so they wait for the cluster that has their data. To start them empty elsewhere, set it to Disposable."
		}
		if len(leaving) > 0 {
			message += fmt.Sprintf(" Those on %s stay until there is one.", list(leaving))
		}
		return false, v1alpha1.ReasonUnplaced, message
	case len(leaving) > 0:
		return false, v1alpha1.ReasonMoving, fmt.Sprintf("Keeping %s on %s until %s.",
			text.Count(sum(leaving, surplus), "replica"), list(leaving), p.awaited(leaving))
	case len(replaced) > 0:
		return true, v1alpha1.ReasonFailedOver, fmt.Sprintf("%s That includes replacements for %s on %s, which fell silent. Those are left running.",
			summary, text.Count(sum(replaced, surplus), "replica"), list(replaced))
	case len(silent) > 0:
		return true, v1alpha1.ReasonPlaced, summary + " " + p.whySilentStay(silent)
	case len(spilled) > 0:
		return true, v1alpha1.ReasonSpilled, fmt.Sprintf("%s Some spilled from %s, which couldn't schedule them and will be tried again.", summary, list(spilled))
	default:
		return true, v1alpha1.ReasonPlaced, summary
	}
}

// unsupported names the selected clusters that lack something, since nothing else would show why they stay empty.
func (p *planner) unsupported() string {
	by := map[string][]*slot{}
	for i := range p.Clusters {
		if c := &p.Clusters[i]; c.Unsupported != "" && c.Joined && c.Barred == "" && p.Policy.Selects(*c) {
			by[c.Unsupported] = append(by[c.Unsupported], &slot{Cluster: *c})
		}
	}
	var sentences strings.Builder
	for _, why := range slices.Sorted(maps.Keys(by)) {
		fmt.Fprintf(&sentences, " No new replicas go to %s: %s.", list(by[why]), why)
	}
	return sentences.String()
}

func (p *planner) awaited(leaving []*slot) string {
	if short := where(p.slots, func(s *slot) bool { return p.readyAt(s, s.target) < s.target }); len(short) > 0 {
		if silent := where(short, func(s *slot) bool { return !s.Live }); len(silent) > 0 {
			return "the replicas on silent " + list(silent) + " are ready or replaced"
		}
		return "the replicas on " + list(short) + " are ready"
	}
	return "there is a report from " + list(leaving)
}

func (p *planner) whySilentStay(silent []*slot) string {
	switch {
	case p.Policy.pinned:
		return fmt.Sprintf("Those on silent %s aren't replaced: spec.volumes is Pinned.", list(silent))
	case !p.Policy.failover.enabled:
		return fmt.Sprintf("Those on silent %s aren't replaced: there is no failover.", list(silent))
	case silent[0].tier == tierFailed:
		return fmt.Sprintf("No other cluster can take those on silent %s.", list(silent))
	default:
		return fmt.Sprintf("Those on %s are replaced after %s of silence.", list(silent), p.Policy.failover.after)
	}
}

// whyNoRoom gives each selected cluster's reason, with the commonest first.
func (p *planner) whyNoRoom() string {
	const shown = 5
	by := map[string][]*slot{}
	for _, s := range p.slots {
		if s.why != whyNotSelected && (s.target >= s.most || s.tier == tierFailed) {
			by[s.why] = append(by[s.why], s)
		}
	}
	switch {
	case len(p.Clusters) == 0:
		return "The fleet is empty; add a cluster with kubectl flotilla join."
	case len(by) == 0:
		return "spec.placement matches none of the fleet's " + text.Count(len(p.Clusters), "cluster") + "."
	}
	reasons := slices.SortedFunc(maps.Keys(by), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(by[b]), len(by[a])), cmp.Compare(a, b))
	})
	var clauses []string
	for _, why := range reasons[:min(len(reasons), shown)] {
		clauses = append(clauses, list(by[why])+": "+why)
	}
	return strings.Join(clauses, "; ") + "."
}

func list(slots []*slot) string {
	clusters := make([]string, len(slots))
	for i, s := range slots {
		clusters[i] = s.Name
	}
	// Only the first few are shown, so the rest needn't be sorted.
	for i := range min(len(clusters), shownClusters) {
		least := i + slices.Index(clusters[i:], slices.Min(clusters[i:]))
		clusters[i], clusters[least] = clusters[least], clusters[i]
	}
	return text.List(clusters)
}
