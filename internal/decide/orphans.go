package decide

import (
	"github.com/flotilla-fleet/flotilla/internal/capacity"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/internal/plan"
)

// countOrphans gives a share to each selected cluster that runs the workload with no Bundle, as
// after a rebuild of the hub. A strategy that goes by free room would otherwise never return to a
// cluster that the workload's own pods fill.
func (d *Draft) countOrphans(in *plan.Input) {
	ref := d.Current.Workload
	for _, i := range d.Fleet.orphans[ref] {
		c, status := in.Clusters[i], &d.Fleet.members[i].Status
		// A report is untrusted, so it mustn't bring the workload where it may not go anyway.
		if d.Bundles[c.Name] != nil || !in.Admits(c) {
			continue
		}
		if pods := min(capacity.CountedOf(&status.Capacity).Pods(names.Bundle(ref)), in.Count); pods > 0 {
			in.Current[c.Name] = plan.Current{Order: plan.Order{Replicas: pods}}
		}
	}
}
