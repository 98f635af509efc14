package autoscale

import (
	"cmp"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Report is a cluster's latest usage report. It comes from the spoke, and is untrusted.
type Report struct {
	// Status has been through SortEntries. It is nil if there is no report.
	Status *v1alpha1.UsageReportStatus
	// Arrived is when the hub saw the report change, by its own clock. It is zero for a report that the hub found at its start.
	Arrived time.Time
}

// SortEntries prepares a report for look-ups.
func SortEntries(status *v1alpha1.UsageReportStatus) {
	slices.SortStableFunc(status.Entries, compareEntries)
}

func compareEntries(a, b v1alpha1.UsageEntry) int {
	return cmp.Or(cmp.Compare(a.Bundle, b.Bundle), cmp.Compare(a.Container, b.Container))
}

func (r Report) fresh(now time.Time) bool {
	return r.Status != nil && now.Before(r.Arrived.Add(StaleAfter))
}

func (r Report) entry(bundle, container string) *v1alpha1.UsageEntry {
	i, found := slices.BinarySearchFunc(r.Status.Entries, v1alpha1.UsageEntry{Bundle: bundle, Container: container}, compareEntries)
	if !found {
		return nil
	}
	return &r.Status.Entries[i]
}

// RequestOf returns what the agents must report for an autoscaler.
func RequestOf(spec *v1alpha1.FleetAutoscalerSpec) *v1alpha1.UsageRequest {
	var containers []string
	for _, m := range spec.Metrics {
		if m.ContainerResource != nil {
			containers = append(containers, m.ContainerResource.Container)
		}
	}
	slices.Sort(containers)
	return &v1alpha1.UsageRequest{Containers: slices.Compact(containers)}
}
