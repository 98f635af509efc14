package status

import (
	"fmt"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// describeStopping returns a sentence about the pods that are finishing their work, with a space before it, or "".
func describeStopping(reports []report) string {
	var clusters []string
	var pods int32
	var until time.Time
	for i := range reports {
		if r := &reports[i]; r.status.StoppingReplicas > 0 {
			clusters = append(clusters, r.cluster)
			if add(&pods, r.status.StoppingReplicas); r.status.StoppingUntil.After(until) {
				until = r.status.StoppingUntil.Time
			}
		}
	}
	if pods == 0 {
		return ""
	}
	return fmt.Sprintf(" Still stopping: %s on %s, until %s at the latest.", text.Count(pods, "pod"), text.List(clusters), until.UTC().Format(time.RFC3339))
}
