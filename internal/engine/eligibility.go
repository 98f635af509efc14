package engine

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

// WhyNamespaceDenied says why a cluster accepts no workloads from a namespace, or returns "" if it accepts them.
func WhyNamespaceDenied(rc *v1alpha1.RemoteCluster, namespace string, namespaceLabels map[string]string) string {
	if rc.Spec.NamespaceSelector == nil || matches(rc.Spec.NamespaceSelector, namespaceLabels) {
		return ""
	}
	return fmt.Sprintf("it isn't open to namespace %s, which its RemoteCluster's spec.namespaceSelector must match", namespace)
}

// matches reports whether a selector matches a set of labels. An absent or invalid selector matches nothing.
func matches(s *metav1.LabelSelector, set map[string]string) bool {
	selector, err := metav1.LabelSelectorAsSelector(s)
	return err == nil && selector.Matches(labels.Set(set))
}

// eligibility says why no revision of a workload may run on a cluster, and what the cluster lacks to run any.
// It is zero for an eligible cluster.
type eligibility struct{ disallowed, unsupported string }

// clusters returns the fleet's clusters, with Disallowed and Unsupported set for this workload.
// It copies the Fleet's slice only if it may have to set one of them.
func (s *Snapshot) clusters() []plan.Cluster {
	clusters, shared := s.Fleet.clusters, true
	for _, group := range s.Fleet.alike {
		rc := s.Fleet.members[group[0]].RemoteCluster
		common := eligibility{WhyNamespaceDenied(rc, s.Workload.GetNamespace(), s.namespaceLabels), s.unsupportedKind(rc)}
		if common == (eligibility{}) && s.placementClusters == nil {
			continue
		}
		if shared {
			clusters, shared = slices.Clone(clusters), false
		}
		for _, i := range group {
			clusters[i].Disallowed, clusters[i].Unsupported = common.disallowed, common.unsupported
			if s.placementClusters != nil && !s.placementClusters.Has(clusters[i].Name) {
				clusters[i].Disallowed = s.whyNotInPlacement
			}
		}
	}
	return clusters
}
