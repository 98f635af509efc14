package capacity

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
)

// standardKeys are the node labels that every agent reports.
var standardKeys = []string{corev1.LabelOSStable, corev1.LabelArchStable, substrate.ClassKey}

// Match says whether a cluster has nodes that a selector matches. A greater value is a better match.
type Match int

const (
	// MatchNone means that no node matches.
	MatchNone Match = iota
	// MatchUnschedulable means that every matching node is cordoned or not ready.
	MatchUnschedulable
	// MatchSchedulable means that a matching node is ready and not cordoned, or that the report can't tell. The node may be full.
	MatchSchedulable
)

// NodeLabelsOf returns what a report says about the nodes' labels. It is zero if the agent reports none.
func NodeLabelsOf(report *v1alpha1.Capacity) v1alpha1.NodeLabelReport {
	// An agent that was rolled back to release 1 writes shapes without labels, and leaves its successor's list behind.
	if len(report.NodeShapes) > 0 && len(report.NodeShapes[0].Labels) == 0 &&
		!slices.ContainsFunc(report.NodeLabels.Sets, func(s v1alpha1.NodeLabelSet) bool { return len(s.Labels) == 0 }) {
		return v1alpha1.NodeLabelReport{}
	}
	return report.NodeLabels
}

// Match says whether a cluster has nodes for the selector. A selector with no requirement on a reported key matches every cluster.
func (s NodeSelector) Match(nodes v1alpha1.NodeLabelReport) Match {
	if !s.constrains(nodes.Keys) {
		return MatchSchedulable
	}
	match := MatchNone
	for _, set := range nodes.Sets {
		if s.matches(nodes.Keys, set.Labels) {
			if match = MatchUnschedulable; set.Schedulable {
				return MatchSchedulable
			}
		}
	}
	return match
}

// constrains reports whether a node must meet a requirement on one of those keys.
func (s NodeSelector) constrains(keys []string) bool {
	without := func(requirements []corev1.NodeSelectorRequirement) bool {
		return !slices.ContainsFunc(requirements, func(r corev1.NodeSelectorRequirement) bool { return slices.Contains(keys, r.Key) })
	}
	return !without(s.Required) || len(s.Terms) > 0 && !slices.ContainsFunc(s.Terms, without)
}

// Covers reports whether s matches every node of a cluster that old matches.
func (s NodeSelector) Covers(old NodeSelector, nodes v1alpha1.NodeLabelReport) bool {
	return !slices.ContainsFunc(nodes.Sets, func(set v1alpha1.NodeLabelSet) bool {
		return old.matches(nodes.Keys, set.Labels) && !s.matches(nodes.Keys, set.Labels)
	})
}

// labelsOf returns a node's labels with those keys, in the order of the keys.
func labelsOf(node *corev1.Node, keys []string) (labels []v1alpha1.NodeLabel) {
	for _, key := range keys {
		if value, has := node.Labels[key]; has {
			labels = append(labels, v1alpha1.NodeLabel{Key: key, Value: value})
		}
	}
	return labels
}

func withKeys(labels []v1alpha1.NodeLabel, keys []string) (kept []v1alpha1.NodeLabel) {
	for _, label := range labels {
		if slices.Contains(keys, label.Key) {
			kept = append(kept, label)
		}
	}
	return kept
}

// labelReportOf lists the different sets among the nodes. If there are too many, it gives up keys, never nodes:
// a key that isn't reported matches every pod, but a missing node would look like no node.
func labelReportOf(nodes []v1alpha1.NodeLabelSet, keys []string) v1alpha1.NodeLabelReport {
	for {
		distinct := map[string]v1alpha1.NodeLabelSet{}
		for _, node := range nodes {
			labels := withKeys(node.Labels, keys)
			id := fmt.Sprint(labels)
			distinct[id] = v1alpha1.NodeLabelSet{Labels: labels, Schedulable: node.Schedulable || distinct[id].Schedulable}
		}
		report := v1alpha1.NodeLabelReport{Keys: keys}
		for _, id := range slices.Sorted(maps.Keys(distinct)) {
			report.Sets = append(report.Sets, distinct[id])
		}
		if len(report.Sets) <= v1alpha1.MaxNodeLabelSets {
			return report
		}
		keys = withoutWidest(keys, report.Sets)
	}
}

// withoutWidest drops the key that has the most values. Of several such keys, it drops the last.
func withoutWidest(keys []string, nodes []v1alpha1.NodeLabelSet) []string {
	var widest, most int
	for i, key := range keys {
		values := sets.New[v1alpha1.NodeLabel]()
		for _, node := range nodes {
			label, _ := labelWithKey(node.Labels, key)
			values.Insert(label)
		}
		if len(values) >= most {
			widest, most = i, len(values)
		}
	}
	return slices.Concat(keys[:widest], keys[widest+1:])
}

// commonLabels returns the labels of a shape with these members.
func commonLabels(members []shape, keys []string) (labels []v1alpha1.NodeLabel) {
	for _, key := range keys {
		first, has := labelWithKey(members[0].labels, key)
		if slices.ContainsFunc(members, func(m shape) bool { label, _ := labelWithKey(m.labels, key); return label != first }) {
			labels = append(labels, v1alpha1.NodeLabel{Key: key, Mixed: true})
		} else if has {
			labels = append(labels, first)
		}
	}
	return labels
}
