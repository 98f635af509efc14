package printing

import (
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// tokenTimes returns how long a cluster's token stays valid, and its lifetime. ok is false if no expiry is known.
func tokenTimes(c view.Cluster, now time.Time) (left, lifetime time.Duration, ok bool) {
	if c.Token == nil || c.Token.ExpiresAt == nil {
		return 0, 0, false
	}
	left = c.Token.ExpiresAt.Sub(now)
	// A Ready cluster with an expired token has an older agent, which left this report in place.
	return left, time.Duration(c.Token.LifetimeSeconds) * time.Second, left > 0 || !c.Ready
}

// maxOutage is the longest outage from which a cluster is sure to reconnect by itself.
func maxOutage(c view.Cluster, now time.Time) string {
	switch left, lifetime, ok := tokenTimes(c, now); {
	case ok:
		return duration.HumanDuration(max(0, min(left, protocol.SurvivableOutage(lifetime))))
	case c.Token != nil && c.Token.LongLived:
		return "any"
	default:
		return ""
	}
}

// tokenNote is empty while a cluster's token is renewed on time.
func tokenNote(c view.Cluster, now time.Time) string {
	switch left, lifetime, ok := tokenTimes(c, now); {
	case !ok || left >= lifetime/2:
		return ""
	case left <= 0:
		return `Its token has expired, so it can't reconnect by itself. Run "kubectl flotilla join" again.`
	case c.Ready:
		return "Its token isn't being renewed, and expires in " + duration.HumanDuration(left) + "."
	default:
		return "Its token expires in " + duration.HumanDuration(left) + ". After that, it must be joined again."
	}
}

func tokenNotes(f *view.Fleet, now time.Time) (all []screen.Line) {
	for _, group := range lists.GroupBy(f.Clusters, func(c view.Cluster) string { return tokenNote(c, now) }) {
		if message := tokenNote(group[0], now); message != "" {
			all = append(all, note(view.StatePending, text.List(lists.Map(group, clusterName)), message))
		}
	}
	return all
}
