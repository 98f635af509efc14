package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// MaxGridColumns is how many columns a Grid has at most. With more clusters, each group shares a column.
const MaxGridColumns = 16

// GridOptions choose and arrange a part of the fleet.
type GridOptions struct {
	// ClusterLabel groups the columns. If it is empty and there are too many clusters, NewGrid picks a label.
	ClusterLabel string
	// WorkloadLabel groups the rows.
	WorkloadLabel string
	// Clusters, unless nil, keeps the clusters that match, and the workloads that may have a share on them.
	Clusters labels.Selector
	// Search keeps the workloads whose qualified name contains it.
	Search                    string
	Rows, RowPage, ColumnPage int
}

// Grid is one page of workloads by one page of clusters.
type Grid struct {
	// ClusterLabel is the label that groups the columns, or empty.
	ClusterLabel string
	// Merged is true if each column is a group of clusters.
	Merged  bool
	Columns lists.Page[Column]
	Rows    lists.Page[Row]
}

// Column is a cluster, or in a merged Grid all the clusters with one value of a label.
type Column struct {
	Group    Group
	Clusters []Cluster
}

// Group is one value of a label. Set is false for the objects that lack the label.
type Group struct {
	Key, Value string
	Set        bool
}

// Row is a workload, with a cell for each column. The cell is nil where the workload has no share.
type Row struct {
	*Workload
	Group Group
	// StartsGroup is true for the page's first row of each group.
	StartsGroup bool
	Cells       []*Cell
}

// Cell is the sum of a workload's shares in one column. It has the name, state and problems of the most urgent.
type Cell struct {
	Share
	Shares int
}

// NewGrid lays out workloads by clusters. Within a group, the most urgent workloads come first.
func NewGrid(d *Dashboard, o GridOptions) *Grid {
	clusters := d.Fleet.Matching(o.Clusters)
	g := &Grid{ClusterLabel: o.ClusterLabel}
	if len(clusters) > MaxGridColumns {
		g.ClusterLabel = cmp.Or(g.ClusterLabel, bestLabel(clusters))
		g.Merged = g.ClusterLabel != "" && len(groupsOf(clusters, g.ClusterLabel)) > 1
	}
	var columns []Column
	for _, group := range groupsOf(clusters, g.ClusterLabel) {
		if g.Merged {
			columns = append(columns, group)
			continue
		}
		if len(clusters) <= MaxGridColumns {
			// Columns that all fit keep their places when a cluster's state changes.
			slices.SortFunc(group.Clusters, func(a, b Cluster) int { return cmp.Compare(a.Name, b.Name) })
		}
		for i := range group.Clusters {
			columns = append(columns, Column{group.Group, group.Clusters[i : i+1]})
		}
	}
	g.Columns = lists.PageOf(columns, o.ColumnPage, MaxGridColumns)
	g.Rows = lists.PageOf(gridRows(d.Overview, clusters, o), o.RowPage, o.Rows)
	g.fill()
	return g
}

// Matching lists the clusters whose labels match. A nil selector matches all.
func (f *Fleet) Matching(selector labels.Selector) []Cluster {
	return slices.DeleteFunc(slices.Clone(f.Clusters), func(c Cluster) bool { return selector != nil && !selector.Matches(labels.Set(c.Labels)) })
}

func gridRows(overview *Overview, clusters []Cluster, o GridOptions) (rows []Row) {
	chosen := map[string]bool{}
	for _, c := range clusters {
		chosen[c.Name] = true
	}
	search := strings.ToLower(strings.TrimSpace(o.Search))
	for i := range overview.Workloads {
		w := &overview.Workloads[i]
		if strings.Contains(QualifiedName(w.WorkloadReference), search) &&
			(o.Clusters == nil || w.MayOmitClusters() || slices.ContainsFunc(w.Clusters, func(s Share) bool { return chosen[s.Name] })) {
			rows = append(rows, Row{Workload: w, Group: groupOf(w.Labels, o.WorkloadLabel)})
		}
	}
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Or(a.Group.compare(b.Group), CompareStates(a.State, b.State)) })
	return rows
}

func (g *Grid) fill() {
	columnOf := map[string]int{}
	for i, column := range g.Columns.Items {
		for _, c := range column.Clusters {
			columnOf[c.Name] = i
		}
	}
	for i := range g.Rows.Items {
		row := &g.Rows.Items[i]
		row.StartsGroup = row.Group.Key != "" && (i == 0 || row.Group != g.Rows.Items[i-1].Group)
		row.Cells = make([]*Cell, len(g.Columns.Items))
		for _, share := range row.SharesByUrgency() {
			switch j, shown := columnOf[share.Name]; {
			case !shown:
			case row.Cells[j] == nil:
				row.Cells[j] = &Cell{Share: share, Shares: 1}
			default:
				row.Cells[j].Shares++
				row.Cells[j].Replicas += share.Replicas
				row.Cells[j].ReadyReplicas += share.ReadyReplicas
				row.Cells[j].UpdatedReplicas += share.UpdatedReplicas
			}
		}
	}
}

// Fraction is "ready/assigned". One Silent cluster doesn't hide the ready replicas of the others in its cell.
func (c *Cell) Fraction() string {
	if c.Shares > 1 && c.ReadyReplicas > 0 {
		return fmt.Sprintf("%d/%d", c.ReadyReplicas, c.Replicas)
	}
	return c.Share.Fraction()
}

// ColumnGroups splits the page's columns by group.
func (g *Grid) ColumnGroups() [][]Column {
	return lists.GroupBy(g.Columns.Items, func(c Column) string { return c.Group.Selector() })
}

// Unready counts the column's clusters that aren't ready.
func (c Column) Unready() int { return len((&Fleet{Clusters: c.Clusters}).Unready()) }

// Selector is the label selector that matches the group.
func (g Group) Selector() string {
	if !g.Set {
		return "!" + g.Key
	}
	return g.Key + "=" + g.Value
}

// String names the group, where its key is already known.
func (g Group) String() string {
	if !g.Set {
		return "no " + g.Key
	}
	return cmp.Or(g.Value, `""`)
}

// compare sorts by value, and puts the group without the label last.
func (g Group) compare(other Group) int {
	switch {
	case g.Set == other.Set:
		return cmp.Compare(g.Value, other.Value)
	case g.Set:
		return -1
	default:
		return 1
	}
}

func groupOf(labels map[string]string, key string) Group {
	value, set := labels[key]
	return Group{Key: key, Value: value, Set: set}
}

func groupsOf(clusters []Cluster, key string) []Column {
	groups := lists.GroupBy(clusters, func(c Cluster) string { return groupOf(c.Labels, key).Selector() })
	columns := lists.Map(groups, func(group []Cluster) Column { return Column{groupOf(group[0].Labels, key), group} })
	slices.SortFunc(columns, func(a, b Column) int { return a.Group.compare(b.Group) })
	return columns
}

// bestLabel picks the label whose largest group is the smallest, among those whose groups fit on a page.
// It is empty if no label divides the clusters.
func bestLabel(clusters []Cluster) (best string) {
	smallest := len(clusters)
	for _, key := range (&Fleet{Clusters: clusters}).LabelKeys() {
		sizes := map[Group]int{}
		for _, c := range clusters {
			sizes[groupOf(c.Labels, key)]++
		}
		if largest := slices.Max(slices.Collect(maps.Values(sizes))); len(sizes) <= MaxGridColumns && largest < smallest {
			best, smallest = key, largest
		}
	}
	return best
}

// LabelKeys lists the keys of the clusters' labels, except the one that only repeats a cluster's name.
func (f *Fleet) LabelKeys() []string {
	keys := labelKeys(f.Clusters, func(c Cluster) map[string]string { return c.Labels })
	return slices.DeleteFunc(keys, func(key string) bool { return key == v1alpha1.LabelCluster })
}

// LabelKeys lists the keys of the workloads' labels.
func (o *Overview) LabelKeys() []string {
	return labelKeys(o.Workloads, func(w Workload) map[string]string { return w.Labels })
}

func labelKeys[T any](items []T, labelsOf func(T) map[string]string) []string {
	all := map[string]string{}
	for _, item := range items {
		maps.Copy(all, labelsOf(item))
	}
	return slices.Sorted(maps.Keys(all))
}
