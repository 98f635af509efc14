package engine

import (
	"slices"
	"strings"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// NodeLabelsOf returns the node labels that decide whether a cluster may get a workload's pods.
// An autoscaled cluster has none, since it may add any node.
func NodeLabelsOf(rc *v1alpha1.RemoteCluster) v1alpha1.NodeLabelReport {
	if rc.Spec.Autoscaled {
		return v1alpha1.NodeLabelReport{}
	}
	return capacity.NodeLabelsOf(&rc.Status.Capacity)
}

// nodeRefusal says that a cluster has no node for the rendered pods. Of several kinds of pod, one with a node is enough:
// a chart may have a DaemonSet for each operating system.
func (a *admission) nodeRefusal(m member, rendered v1alpha1.Rendered) plan.Refusal {
	nodes := NodeLabelsOf(m.RemoteCluster)
	if !a.policy.ChecksNodeLabels() || len(nodes.Keys) == 0 {
		return plan.Refusal{}
	}
	selectors, err := a.snapshot.engine.selectorsOf(names.Bundle(a.snapshot.Current.Workload), rendered)
	if err != nil {
		return plan.Refusal{Why: text.Line(err.Error(), maxRefusalDetail)}
	}
	best := capacity.MatchNone
	for _, s := range selectors {
		best = max(best, s.Match(nodes))
	}
	if best == capacity.MatchSchedulable || len(selectors) == 0 {
		return plan.Refusal{}
	}
	var alternatives []string
	for _, s := range selectors {
		alternatives = append(alternatives, s.Describe(nodes.Keys))
	}
	slices.Sort(alternatives)
	wanted := text.Line(strings.Join(slices.Compact(alternatives), ", or "), maxRefusalDetail)
	if best == capacity.MatchUnschedulable {
		return plan.Refusal{Why: "its nodes with " + wanted + " are cordoned or not ready", Temporary: true}
	}
	// Only a placement that asks for it loses a share, so that an agent's upgrade moves no replica.
	required := a.policy.RequiresMatchingNodes()
	return plan.Refusal{Why: "it has no node with " + wanted, Forbids: required, ByPlacement: required}
}

func (e *Engine) selectorsOf(bundle string, rendered v1alpha1.Rendered) ([]capacity.NodeSelector, error) {
	key := podKey{bundle, rendered.Revision, rendered.ClusterInputs}
	selectors, ok := e.selectors.Get(key)
	if ok {
		return selectors, nil
	}
	pods, err := revision.PlacedPods(rendered)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		selectors = append(selectors, capacity.NodeSelectorOf(pod))
	}
	e.selectors.Add(key, selectors, 2*sizeOf(&selectors))
	return selectors, nil
}
