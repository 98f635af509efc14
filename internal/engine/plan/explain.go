package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const (
	// shownClusters is how many clusters text.List names.
	shownClusters = 3
	// shownReasons is how many different reasons a message gives.
	shownReasons = 5
)

// reasons returns Result.Reasons.
func (p *planner) reasons() map[string]string {
	reasons := make(map[string]string, len(p.candidates))
	for _, c := range p.candidates {
		reasons[c.Name] = c.reason()
	}
	return reasons
}

// reason says why the cluster's target is no higher.
func (c *candidate) reason() string {
	switch {
	case c.target >= c.maxTarget || c.tier == tierFailedOver:
		return c.limitReason
	case c.state.ScaleDown.Revision != "" && c.target >= int64(c.state.ScaleDown.Replicas):
		return whyScaledDown
	case c.tier == tierPreferNoSelect:
		return "it has a PreferNoSelect taint, so it is used last"
	case c.tier == tierUnlabelled:
		return "it lacks the label of spreadBy, so it is used last"
	case c.target == 0:
		return "the other clusters take all the replicas"
	default:
		return "it has its part of the count"
	}
}

// explain returns the Placed condition. It reports only the most urgent situation.
func (p *planner) explain(res *Result) (placed bool, reason, message string) {
	surplus := func(c *candidate) int64 {
		if c.onTrial {
			return 0
		}
		return c.nextShare - c.target
	}
	leaving := filter(p.candidates, func(c *candidate) bool { return surplus(c) > 0 && (!c.silentOrSettling || c.tier == tierExcluded) })
	replaced := filter(p.candidates, func(c *candidate) bool { return surplus(c) > 0 && c.silentOrSettling && c.tier != tierExcluded })
	silent := filter(p.candidates, func(c *candidate) bool { return !c.Live && c.target > 0 })
	spilled := filter(p.candidates, func(c *candidate) bool { return c.limitReason == whySpilled && c.target >= c.maxTarget })
	summary := fmt.Sprintf("%s on %s.", text.Count(res.Desired, "replica"),
		text.Count(sum(p.candidates, func(c *candidate) int64 { return min(1, c.target) }), "cluster")) + p.explainRefusals()
	pinned := p.explainPinned()
	keeping := func() string {
		return fmt.Sprintf("Keeping %s on %s until %s.", text.Count(sum(leaving, surplus), "replica"), nameList(leaving), p.whatMoveAwaits(leaving))
	}

	switch {
	case pinned != "":
		return false, v1alpha1.ReasonPinned, pinned
	case len(silent) > 0 && p.Silence.Braked && p.Policy.failover.enabled:
		return false, v1alpha1.ReasonFailoverHeld, fmt.Sprintf(
			"Failover from %s is held: most of the fleet is silent, so the hub is the likelier fault. "+
				"To replace a cluster's share anyway: kubectl flotilla drain CLUSTER", nameList(silent))
	case res.Unplaced > 0:
		message = fmt.Sprintf("No cluster for %s. %s", text.Count(res.Unplaced, "replica"), p.whyUnplaced())
		if p.awaitsData {
			message += " spec.volumes is Pinned, so they wait for the cluster that has their data. To start them empty elsewhere, set it to Disposable."
		}
		if len(leaving) > 0 && p.Quota != nil && p.placed() >= p.admitted {
			message += " " + keeping()
		} else if len(leaving) > 0 {
			message += fmt.Sprintf(" Those on %s stay until there is one.", nameList(leaving))
		}
		if p.withheld {
			return false, v1alpha1.ReasonFleetQuotaExceeded, message
		}
		return false, v1alpha1.ReasonUnplaced, message
	case len(leaving) > 0:
		return false, v1alpha1.ReasonMoving, keeping()
	case len(replaced) > 0:
		return true, v1alpha1.ReasonFailedOver, fmt.Sprintf("%s That includes replacements for %s on %s, which fell silent. Those are left running.",
			summary, text.Count(sum(replaced, surplus), "replica"), nameList(replaced))
	case len(silent) > 0:
		return true, v1alpha1.ReasonPlaced, summary + " " + p.whySilentStay(silent)
	case len(spilled) > 0:
		return true, v1alpha1.ReasonSpilled, fmt.Sprintf("%s Some spilled from %s, which couldn't schedule them and will be tried again.", summary, nameList(spilled))
	default:
		return true, v1alpha1.ReasonPlaced, summary
	}
}

// explainRefusals names the selected clusters that can't run the workload, and the clusters in clusterNames
// that aren't open to it or don't exist. Nothing else would show why they stay empty.
func (p *planner) explainRefusals() string {
	by := map[string][]*candidate{}
	absent := sets.New(p.Policy.names...)
	refusals := p.refusals(p.baseRevision())
	for i := range p.Clusters {
		cluster := &p.Clusters[i]
		named := absent.Has(cluster.Name)
		why := cmp.Or(cluster.Unsupported, refusals[cluster.Name].Why)
		if !named && why == "" {
			continue
		}
		absent.Delete(cluster.Name)
		switch o := p.Observed[cluster.Name]; {
		case cluster.Disallowed != "" && named:
			why = cluster.Disallowed
		case !cluster.Joined && named:
			why = whyNeverJoined
		case why == "", cluster.Disallowed != "", !cluster.Joined:
			continue
		case o.Replicas > 0 && o.Revision != "":
			why = cmp.Or(cluster.Unsupported, p.refusals(o.Revision)[cluster.Name].Why)
		case p.revisionFor(&candidate{Cluster: *cluster}) != p.baseRevision():
			why = cluster.Unsupported
		}
		if why != "" && p.Policy.Selects(*cluster) {
			by[why] = append(by[why], &candidate{Cluster: *cluster})
		}
	}
	message := sentences(by, " No new replicas go to %s: %s.")
	if len(absent) > 0 {
		message += fmt.Sprintf(" spec.placement.clusterNames has %s, which the fleet lacks.", text.List(sets.List(absent)))
	}
	return message
}

// explainDeferred says which clusters the rollout can't update, and which cluster runs a trial in their place.
func (r *rollout) explainDeferred() string {
	by := map[string][]*candidate{}
	for _, c := range r.deferred {
		by[c.deferredFor] = append(by[c.deferredFor], c)
	}
	message := sentences(by, "Revision "+r.Revision+" can't go to %s: %s. ")
	if trial := filter(r.members, func(c *candidate) bool { return c.onTrial }); len(trial) > 0 {
		message += "One extra replica tries it on " + nameList(trial) + "."
	}
	return strings.TrimSpace(message)
}

// sentences formats each reason with its clusters, for the first few reasons.
func sentences(byReason map[string][]*candidate, format string) string {
	var out strings.Builder
	reasons := slices.Sorted(maps.Keys(byReason))
	for _, why := range reasons[:min(len(reasons), shownReasons)] {
		fmt.Fprintf(&out, format, nameList(byReason[why]), why)
	}
	return out.String()
}

// whatMoveAwaits completes the sentence "Keeping 2 replicas on a until …".
func (p *planner) whatMoveAwaits(leaving []*candidate) string {
	if short := filter(p.candidates, func(c *candidate) bool { return p.readyWithShare(c, c.target) < c.target }); len(short) > 0 {
		if silent := filter(short, func(c *candidate) bool { return !c.Live }); len(silent) > 0 {
			return "the replicas on silent " + nameList(silent) + " are ready or replaced"
		}
		return "the replicas on " + nameList(short) + " are ready"
	}
	return "there is a report from " + nameList(leaving)
}

func (p *planner) whySilentStay(silent []*candidate) string {
	switch {
	case p.Policy.pinned:
		return fmt.Sprintf("Those on silent %s aren't replaced: spec.volumes is Pinned.", nameList(silent))
	case !p.Policy.failover.enabled:
		return fmt.Sprintf("Those on silent %s aren't replaced: there is no failover.", nameList(silent))
	case silent[0].tier == tierFailedOver:
		return fmt.Sprintf("No other cluster can take those on silent %s.", nameList(silent))
	default:
		return fmt.Sprintf("Those on %s are replaced after %s of silence.", nameList(silent), p.Policy.failover.after)
	}
}

// whyUnplaced gives each selected cluster's reason for taking no more replicas, with the most common reason first.
func (p *planner) whyUnplaced() string {
	by := map[string][]*candidate{}
	for _, c := range p.candidates {
		if c.limitReason != whyNotSelected && (c.target >= c.maxTarget || c.tier == tierFailedOver) {
			by[c.limitReason] = append(by[c.limitReason], c)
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
	for _, why := range reasons[:min(len(reasons), shownReasons)] {
		clauses = append(clauses, nameList(by[why])+": "+why)
	}
	return strings.Join(clauses, "; ") + "."
}

// nameList names the clusters for a message, in alphabetical order.
func nameList(candidates []*candidate) string {
	clusters := make([]string, len(candidates))
	for i, c := range candidates {
		clusters[i] = c.Name
	}
	// Only the first few are shown, so the rest needn't be sorted.
	for i := range min(len(clusters), shownClusters) {
		least := i + slices.Index(clusters[i:], slices.Min(clusters[i:]))
		clusters[i], clusters[least] = clusters[least], clusters[i]
	}
	return text.List(clusters)
}
