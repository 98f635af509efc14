package plan

import (
	"fmt"
	"slices"

	"github.com/flotilla-fleet/flotilla/internal/text"
)

func explain(slots []*slot, res Result) string {
	switch {
	case res.Unplaced > 0:
		message := fmt.Sprintf("No cluster for %s: %s.", text.Count(res.Unplaced, "replica"), whyNoRoom(slots))
		if res.Held > 0 {
			message += fmt.Sprintf(" Those on %s stay until there is one.", list(slots, holds))
		}
		return message
	case res.Held > 0:
		return fmt.Sprintf("Keeping %s on %s until replacements on %s are ready.",
			text.Count(res.Held, "replica"), list(slots, holds), list(slots, func(s *slot) bool { return s.receiving }))
	default:
		return fmt.Sprintf("%s on %s.", text.Count(res.Desired, "replica"), text.Count(len(res.Shares), "cluster"))
	}
}

func holds(s *slot) bool { return s.next > s.target }

func whyNoRoom(slots []*slot) string {
	selected := where(slots, func(s *slot) bool { return s.selected })
	weighted := where(selected, func(s *slot) bool { return s.weight > 0 })
	switch {
	case len(slots) == 0:
		return "the fleet is empty; add a cluster with kubectl flotilla join"
	case len(selected) == 0:
		return "spec.placement matches none of the fleet's " + text.Count(len(slots), "cluster")
	case len(weighted) == 0:
		return "every selected cluster has weight 0"
	default:
		return "no heartbeat from " + list(weighted, func(s *slot) bool { return !s.Live })
	}
}

func list(slots []*slot, keep func(*slot) bool) string {
	var clusters []string
	for _, s := range where(slots, keep) {
		clusters = append(clusters, s.Name)
	}
	slices.Sort(clusters)
	return text.List(clusters)
}
