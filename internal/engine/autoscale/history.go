package autoscale

import (
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const (
	// retention is the longest window or period that the API allows.
	retention = time.Hour
	// maxRecords bounds each list of a History. An hour has that many Intervals.
	maxRecords = 240
	// maxUnsettled is how long further changes of the ready pods can prolong the wait for reports. Pods may come and go all the time.
	maxUnsettled = 2 * v1alpha1.UsageInterval
)

// History is an autoscaler's recent recommendations and changes. It is a value: its methods return a new one.
// The hub keeps it only in memory. The zero value is for an autoscaler that has never scaled.
type History struct {
	// highs has each recommendation that is higher than all later ones, and lows each that is lower. Oldest first.
	highs, lows []record
	// changes has what was added to the number of replicas.
	changes []record
	// forgotten is the time of the last change that this History doesn't have.
	forgotten time.Time
	// readyHash is the coverage's, and readyChanged when that last changed. unsettled is the first such change
	// that some report predates, or zero.
	readyHash               uint64
	readyChanged, unsettled time.Time
}

type record struct {
	at       time.Time
	replicas int64
}

// LostHistory stands in for the History of an earlier hub. A policy allows no change until its period has passed since lastScale.
func LostHistory(lastScale time.Time) History { return History{forgotten: lastScale} }

// Scaled returns the History after a change of the number of replicas.
func (h History) Scaled(from, to int32, now time.Time) History {
	h.changes = appendRecord(h.changes, record{now, int64(to - from)}, func(older, newer int64) int64 { return older + newer })
	return h
}

// withCoverage notes whether the reports may be of different sets of pods. When pods share a load, a cluster's report
// from before other pods became ready still has the part that those have taken over, and the sum counts that twice.
func (h History) withCoverage(c *coverage, now time.Time) History {
	if len(h.highs) > 0 && c.readyHash != h.readyHash {
		if h.readyChanged = now; h.unsettled.IsZero() {
			h.unsettled = now
		}
	}
	h.readyHash = c.readyHash
	since := h.readyChanged
	if now.Sub(h.unsettled) >= maxUnsettled {
		since = h.unsettled
	}
	if len(c.shares) < 2 || !slices.ContainsFunc(c.shares, func(s Share) bool { return s.Report.Arrived.Before(since) }) {
		h.unsettled = time.Time{}
	}
	return h
}

func (h History) withRecommendation(proposed, current int32, now time.Time) History {
	if len(h.highs) == 0 || now.Sub(h.highs[len(h.highs)-1].at) > StaleAfter {
		// Nothing was recommended for a while, as after a restart. The present number starts the windows again.
		h = h.with(record{now, int64(current)})
	}
	return h.with(record{now, int64(proposed)})
}

func (h History) with(r record) History {
	keepOlder := func(older, _ int64) int64 { return older }
	h.highs = appendRecord(slices.DeleteFunc(slices.Clone(h.highs), func(old record) bool { return old.replicas <= r.replicas }), r, keepOlder)
	h.lows = appendRecord(slices.DeleteFunc(slices.Clone(h.lows), func(old record) bool { return old.replicas >= r.replicas }), r, keepOlder)
	return h
}

// appendRecord returns a new list without the expired records. In a full list, the oldest two merge and take the later time.
func appendRecord(list []record, r record, merge func(older, newer int64) int64) []record {
	list = append(slices.Clone(after(list, r.at.Add(-retention))), r)
	if len(list) > maxRecords {
		list[1].replicas = merge(list[0].replicas, list[1].replicas)
		return list[1:]
	}
	return list
}

func after(list []record, start time.Time) []record {
	if i := slices.IndexFunc(list, func(r record) bool { return r.at.After(start) }); i >= 0 {
		return list[i:]
	}
	return nil
}

// highest and lowest cover the window that ends now, and always the latest recommendation.
func (h History) highest(window time.Duration, now time.Time) int32 {
	return firstAfter(h.highs, now.Add(-window))
}

func (h History) lowest(window time.Duration, now time.Time) int32 {
	return firstAfter(h.lows, now.Add(-window))
}

func firstAfter(list []record, start time.Time) int32 {
	return int32(list[len(list)-max(1, len(after(list, start)))].replicas)
}

// changeSince returns the net change of the number of replicas after start, and whether the History reaches back that far.
func (h History) changeSince(start time.Time) (change int64, known bool) {
	for _, r := range after(h.changes, start) {
		change += r.replicas
	}
	return change, !h.forgotten.After(start)
}
