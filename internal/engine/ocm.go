package engine

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// PlacementClusters returns the clusters that an OCM Placement selects. placement is nil if it doesn't exist, and pages
// are all its PlacementDecisions. An empty or incomplete list is an error, so that such a list never removes a pod.
func PlacementClusters(namespace, name string, placement *clusterv1beta1.Placement, pages []clusterv1beta1.PlacementDecision) (sets.Set[string], error) {
	// scheduled has the clusters in the pages that a Placement owns. The other pages were written by hand.
	clusters, scheduled := sets.New[string](), sets.New[string]()
	var owned bool
	for i := range pages {
		hasOwner := len(pages[i].OwnerReferences) > 0
		owned = owned || hasOwner
		for _, decision := range pages[i].Status.Decisions {
			if clusters.Insert(decision.ClusterName); hasOwner {
				scheduled.Insert(decision.ClusterName)
			}
		}
	}
	switch {
	case len(pages) == 0:
		return nil, UnusablePlacementError(namespace, name, "has no PlacementDecision")
	case placement != nil && placement.DeletionTimestamp != nil, placement == nil && owned:
		// The PlacementDecisions are deleted one by one, so the list may be incomplete.
		return nil, UnusablePlacementError(namespace, name, "has been deleted")
	case len(clusters) == 0:
		return nil, UnusablePlacementError(namespace, name, "selects no cluster")
	case placement != nil && len(clusters) < int(placement.Status.NumberOfSelectedClusters):
		return nil, UnusablePlacementError(namespace, name, fmt.Sprintf("selects %d clusters, and its PlacementDecisions list only %d",
			placement.Status.NumberOfSelectedClusters, len(clusters)))
	case placement != nil && len(scheduled) > int(placement.Status.NumberOfSelectedClusters) && placement.Annotations[clusterv1beta1.PlacementDisableAnnotation] != "true":
		// OCM writes the count after the last page. A scheduler that replaces OCM's may never write it.
		return nil, UnusablePlacementError(namespace, name, fmt.Sprintf("is still being written: its PlacementDecisions list %s, and its status counts %d",
			text.Count(len(scheduled), "cluster"), placement.Status.NumberOfSelectedClusters))
	}
	return clusters, nil
}

// UnusablePlacementError returns the error for a Placement that can't be followed.
// why completes a sentence about the Placement, such as "selects no cluster".
func UnusablePlacementError(namespace, name, why string) error {
	return &revision.MissingError{Kind: "OCM Placement", Namespace: namespace, Name: name, Why: why}
}
