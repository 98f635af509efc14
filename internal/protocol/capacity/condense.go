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

// condense groups nodes into at most MaxNodeShapes shapes. It starts with a group for each set of taints, and splits
// the group that hides the most free capacity, until no group hides any or the report is full.
func condense(nodes []shape, total Amounts) []shape {
	byTaints := map[string][]shape{}
	for _, node := range nodes {
		key := fmt.Sprint(node.taints)
		byTaints[key] = append(byTaints[key], node)
	}
	var groups []group
	for _, key := range slices.Sorted(maps.Keys(byTaints)) {
		groups = append(groups, groupOf(byTaints[key], total))
	}
	for len(groups) > 0 && len(groups) < v1alpha1.MaxNodeShapes {
		slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(b.loss, a.loss) })
		low, high := groups[0].split()
		if len(low) == 0 || len(high) == 0 {
			break
		}
		groups = append(groups[1:], groupOf(high, total), groupOf(low, total))
	}

	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(len(b.members), len(a.members)) })
	var shapes []shape
	for _, g := range groups[:min(len(groups), v1alpha1.MaxNodeShapes)] {
		shapes = append(shapes, shape{int64(len(g.members)), g.least, g.members[0].taints})
	}
	return shapes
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
