package view_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// gridFleet has clusters c00, c01 and so on. They alternate between two regions, and only c00 has a tier.
func gridFleet(t *testing.T, clusters int) *view.Dashboard {
	t.Helper()
	var in view.FleetInput
	for i := range clusters {
		rc := decode[view.RemoteClusterObject](t, fmt.Sprintf("---\n{metadata: {name: c%02d, labels: {region: %s}}, status: {conditions: [%s]}}", i, []string{"us", "eu"}[i%2], live))
		if i == 0 {
			rc.Labels["tier"] = "gold"
		}
		in.RemoteClusters = append(in.RemoteClusters, rc)
	}
	web := runner(t, `status: {desiredReplicas: 1, readyReplicas: 1, conditions: [`+ready+`], clusters: [{name: c01, replicas: 1, readyReplicas: 1, state: Ready}]}`)
	web.Name, web.Labels = "web", map[string]string{"app": "shop"}
	ci := runner(t, `status: {desiredReplicas: 5, readyReplicas: 2, conditions: [`+failing+`], clusters: [
  {name: c00, replicas: 2, readyReplicas: 2, state: Ready}, {name: c02, replicas: 3, state: Silent}]}`)
	d, err := view.NewDashboard(overviewOf(web, ci), in)
	expectError(t, err, "")
	return d
}

func gridLines(g *view.Grid) []string {
	lines := []string{strings.Join(lists.Map(g.Columns.Items, func(c view.Column) string {
		if g.Merged {
			return fmt.Sprintf("%s(%d)", c.Group.Selector(), len(c.Clusters))
		}
		return c.Clusters[0].Name
	}), " ")}
	for _, row := range g.Rows.Items {
		if row.StartsGroup {
			lines = append(lines, row.Group.String()+":")
		}
		lines = append(lines, row.Name+" "+strings.Join(lists.Map(row.Cells, func(c *view.Cell) string {
			if c == nil {
				return "-"
			}
			return c.Fraction() + string(c.State)
		}), " "))
	}
	return lines
}

func TestGrid(t *testing.T) {
	for name, c := range map[string]struct {
		clusters int
		options  view.GridOptions
		want     []string
	}{
		"the most urgent workload is first": {3, view.GridOptions{}, []string{"c00 c01 c02", "ci 2/2Ready - ?/3Silent", "web - 1/1Ready -"}},
		"clusters by a label":               {3, view.GridOptions{ClusterLabel: "region"}, []string{"c01 c00 c02", "ci - 2/2Ready ?/3Silent", "web 1/1Ready - -"}},
		"workloads by a label": {
			3, view.GridOptions{WorkloadLabel: "app"}, []string{"c00 c01 c02", "shop:", "web - 1/1Ready -", "no app:", "ci 2/2Ready - ?/3Silent"},
		},
		"a search":   {3, view.GridOptions{Search: " WEB"}, []string{"c00 c01 c02", "web - 1/1Ready -"}},
		"a selector": {3, view.GridOptions{Clusters: labels.SelectorFromSet(labels.Set{"region": "eu"})}, []string{"c01", "web 1/1Ready"}},
		"many clusters merge by the label that divides them best": {
			40, view.GridOptions{}, []string{"region=eu(20) region=us(20)", "ci - 2/5Silent", "web 1/1Ready -"},
		},
		"many clusters merge by a chosen label": {
			40, view.GridOptions{ClusterLabel: "tier"}, []string{"tier=gold(1) !tier(39)", "ci 2/2Ready ?/3Silent", "web - 1/1Ready"},
		},
		"clusters that no label divides come in pages": {
			36, view.GridOptions{Clusters: labels.SelectorFromSet(labels.Set{"region": "eu"}), ColumnPage: 2}, []string{"c33 c35", "web - -"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.Rows = 10
			expectEqual(t, gridLines(view.NewGrid(gridFleet(t, c.clusters), c.options)), c.want)
		})
	}
}

func TestAResourceBundleStateAddsNoReplicasToTheDashboard(t *testing.T) {
	pods := gridFleet(t, 3).Overview.Workloads[0]
	watcher := pods
	watcher.WorkloadReference = v1alpha1.WorkloadReference{Kind: view.BundleStateKind.Name}
	d, err := view.NewDashboard(overviewOf(pods, watcher), view.FleetInput{Limited: true})
	expectError(t, err, "")
	expectEqual(t, d.Totals(), view.Totals{Workloads: 2, ReadyWorkloads: 2, Clusters: 1, ReadyClusters: 1, Replicas: 1, ReadyReplicas: 1})
	expectEqual(t, d.Cluster("c01").Replicas, 1)
}

func TestAPodThatARolloutStopsIsNoMove(t *testing.T) {
	w := runner(t, `status: {clusters: [{name: a, stoppingReplicas: 1, state: Ready}, {name: b, leavingReplicas: 2, state: Ready}, {name: c, state: Removing}]}`)
	expectEqual(t, lists.Map(w.Moves(), func(s view.Share) string { return s.Name }), []string{"c", "b"})
}
