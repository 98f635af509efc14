package view_test

import (
	"testing"

	"github.com/flotilla-fleet/flotilla/internal/view"
)

func TestPlanVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		workload  string
		affected  int
		shortfall int64
		refused   bool
	}{
		"unchanged":                    {workload: `{desiredReplicas: 2, clusters: [{before: 2, after: 2}]}`},
		"a new revision":               {workload: `{revision: b, previousRevision: a}`, affected: 1},
		"moved":                        {workload: `{desiredReplicas: 2, clusters: [{before: 2}, {after: 2}]}`, affected: 1},
		"partly placed":                {workload: `{desiredReplicas: 5, clusters: [{after: 2}]}`, affected: 1, shortfall: 3},
		"stalled, and loses a cluster": {workload: `{stalled: bad, clusters: [{before: 2}, {before: 1, after: 1}]}`, affected: 1, shortfall: 2},
		"stalled by the manifests":     {workload: `{named: true, stalled: bad, desiredReplicas: 5}`, refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			p := decode[view.Plan](t, `{workloads: [`+c.workload+`]}`)
			if affected, shortfall := p.Totals(); affected != c.affected || shortfall != c.shortfall {
				t.Errorf("got %d affected and a shortfall of %d", affected, shortfall)
			}
			expectEqual(t, p.Check() != nil, c.shortfall > 0)
			expectEqual(t, p.Refusal() != nil, c.refused)
		})
	}
}
