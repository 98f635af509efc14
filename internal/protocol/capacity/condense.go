package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// group is a set of nodes that the report describes as one shape. The shape has the minimum of each resource
// over the nodes, so it may understate their free capacity but never overstates it.
type group struct {
	members []shape
	least   Amounts
	// worst is the resource that the minimum understates most, and loss is by what fraction. loss is weighted by the
	// group's largest fraction of any of the cluster's resources, so a few nodes with all the GPUs matter as much as all other nodes.
	worst corev1.ResourceName
	loss  float64
	// mean is the members' mean amount of worst.
	mean float64
}

// maxFirstGroups leaves half of the shapes for telling full nodes from empty ones.
const maxFirstGroups = v1alpha1.MaxNodeShapes / 2

// condense groups nodes into at most MaxNodeShapes shapes. It starts with a group for each set of taints and labels, and splits
// the group that hides the most free capacity, until no group hides any or the report is full. Any room that is left goes to mixed labels.
func condense(nodes []shape, total Amounts, labels v1alpha1.NodeLabelReport) []shape {
	var groups []group
	for _, members := range firstGroups(nodes, labels) {
		groups = append(groups, groupOf(members, total))
	}
	for len(groups) > 0 && len(groups) < v1alpha1.MaxNodeShapes {
		slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(b.loss, a.loss) })
		low, high := groups[0].split()
		if len(low) == 0 || len(high) == 0 {
			break
		}
		groups = append(groups[1:], groupOf(high, total), groupOf(low, total))
	}
	for i := range groups {
		if parts := partition(groups[i].members, labels.Keys); len(parts) > 1 && len(groups)+len(parts)-1 <= v1alpha1.MaxNodeShapes {
			groups[i] = groupOf(parts[0], total)
			for _, members := range parts[1:] {
				groups = append(groups, groupOf(members, total))
			}
		}
	}

	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(len(b.members), len(a.members)) })
	var shapes []shape
	for _, g := range groups[:min(len(groups), v1alpha1.MaxNodeShapes)] {
		shapes = append(shapes, shape{int64(len(g.members)), g.least, g.members[0].taints, commonLabels(g.members, labels.Keys)})
	}
	return shapes
}

// firstGroups groups nodes by their taints, and by as many of their labels as maxFirstGroups allows.
func firstGroups(nodes []shape, labels v1alpha1.NodeLabelReport) [][]shape {
	for keys := labels.Keys; ; keys = withoutWidest(keys, labels.Sets) {
		if groups := partition(nodes, keys); len(groups) <= maxFirstGroups || len(keys) == 0 {
			return groups
		}
	}
}

// partition groups the nodes that have the same taints, and the same labels with those keys.
func partition(nodes []shape, keys []string) (groups [][]shape) {
	alike := map[string][]shape{}
	for _, node := range nodes {
		id := fmt.Sprint(node.taints, withKeys(node.labels, keys))
		alike[id] = append(alike[id], node)
	}
	for _, id := range slices.Sorted(maps.Keys(alike)) {
		groups = append(groups, alike[id])
	}
	return groups
}

func groupOf(members []shape, total Amounts) group {
	g := group{members: members, least: Amounts{}}
	var weight float64
	for _, name := range slices.Sorted(maps.Keys(total)) {
		least, sum := members[0].free[name], 0.0
		for _, m := range members {
			least, sum = min(least, m.free[name]), sum+float64(m.free[name])
		}
		if least > 0 {
			g.least[name] = least
		}
		count := float64(len(members))
		if hidden := sum - count*float64(least); hidden > g.loss*sum {
			g.worst, g.loss, g.mean = name, hidden/sum, sum/count
		}
		weight = max(weight, sum/float64(total[name]))
	}
	g.loss *= weight
	return g
}

func (g group) split() (low, high []shape) {
	for _, m := range g.members {
		if float64(m.free[g.worst]) > g.mean {
			high = append(high, m)
		} else {
			low = append(low, m)
		}
	}
	return low, high
}
