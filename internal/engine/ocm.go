package engine

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
)

// PlacementClusters returns the clusters that an OCM Placement selects. placement is nil if it doesn't exist, and pages
// are all its PlacementDecisions. An empty or incomplete list is an error, so that such a list never removes a pod.
func PlacementClusters(namespace, name string, placement *clusterv1beta1.Placement, pages []clusterv1beta1.PlacementDecision) (sets.Set[string], error) {
	clusters := sets.New[string]()
	var owned bool
	for i := range pages {
		owned = owned || len(pages[i].OwnerReferences) > 0
		for _, decision := range pages[i].Status.Decisions {
			clusters.Insert(decision.ClusterName)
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
	}
	return clusters, nil
}

// UnusablePlacementError returns the error for a Placement that can't be followed.
// why completes a sentence about the Placement, such as "selects no cluster".
func UnusablePlacementError(namespace, name, why string) error {
	return &revision.MissingError{Kind: "OCM Placement", Namespace: namespace, Name: name, Why: why}
}
