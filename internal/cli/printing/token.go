package printing

import (
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

// maxOutage is the longest outage from which a cluster is sure to reconnect by itself.
func maxOutage(c view.Cluster, now time.Time) string {
	switch left, lifetime, ok := c.TokenTimes(now); {
	case ok:
		return duration.HumanDuration(max(0, min(left, protocol.SurvivableOutage(lifetime))))
	case c.Token != nil && c.Token.LongLived:
		return "any"
	default:
		return ""
	}
}
