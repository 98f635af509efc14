package engine

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// WhyNamespaceDenied says why a cluster takes nothing from a namespace with those labels, or "" if it is open.
func WhyNamespaceDenied(rc *v1alpha1.RemoteCluster, namespace string, namespaceLabels map[string]string) string {
	if rc.Spec.NamespaceSelector == nil || picks(rc.Spec.NamespaceSelector, namespaceLabels) {
		return ""
	}
	return fmt.Sprintf("it isn't open to namespace %s, which its RemoteCluster's spec.namespaceSelector must match", namespace)
}

// picks is false for a selector that is absent or at fault.
func picks(s *metav1.LabelSelector, set map[string]string) bool {
	selector, err := metav1.LabelSelectorAsSelector(s)
	return err == nil && selector.Matches(labels.Set(set))
}

// likeness is what decides whether a cluster's gate admits a workload. A cluster's name and domain
// reach the pod too, but grant it nothing.
type likeness struct {
	gate      int
	overrides uint64
	native    bool
	// support is equal for clusters with the same protocol, features and substrate.
	support int
}

// verdict says why a workload may not run on a cluster, and what the cluster lacks to run it.
type verdict struct {
	barred      string
	unsupported unsupportedReason
}

// clusters returns the fleet's, each with the reason why the workload may not run there, if any.
func (s *Snapshot) clusters(policy *plan.Policy) []plan.Cluster {
	clusters, shared := s.Fleet.clusters, true
	known := map[likeness]verdict{}
	for i, m := range s.Fleet.members {
		c, b := &s.Fleet.clusters[i], s.Bundles[m.Name]
		if len(s.Current.Overrides) > 0 && b == nil && !policy.Selects(*c) {
			// Its combination of overrides needn't be rendered.
			continue
		}
		target := targetOf(m.RemoteCluster, b)
		like := likeness{m.gate, s.Current.Matched(target), target.Cluster.NativeWorkerPools, m.support}
		v, ok := known[like]
		if !ok {
			v.unsupported = s.unsupported(m.RemoteCluster)
			if v.barred, ok = s.barred(m.RemoteCluster); ok {
				known[like] = v
			}
		}
		if v.unsupported.noSubstrate && formOf(b) == v1alpha1.FormDeployment && !b.Spec.Remove {
			// No rollout could ever update these workers, so they move off.
			v.barred = cmp.Or(v.barred, v.unsupported.message)
		}
		if s.placementClusters != nil && !s.placementClusters.Has(c.Name) {
			v.barred = "OCM Placement " + s.Workload.FleetSpec().Placement.OCMPlacement + " doesn't select it"
		}
		if v == (verdict{}) {
			continue
		}
		if shared {
			clusters, shared = slices.Clone(clusters), false
		}
		clusters[i].Barred, clusters[i].Unsupported = v.barred, v.unsupported.message
	}
	return clusters
}

// barred says why the workload may not run on a cluster, or "" if it may. judged is false if there is no pod to judge.
func (s *Snapshot) barred(rc *v1alpha1.RemoteCluster) (why string, judged bool) {
	namespace := s.Workload.GetNamespace()
	if why := WhyNamespaceDenied(rc, namespace, s.namespaceLabels); why != "" {
		return why, true
	}
	privileges, judged := s.refusedPrivileges(rc, s.Current.ID)
	if privileges != "" {
		why = fmt.Sprintf("the pod goes beyond Pod Security baseline (%s), so the RemoteCluster's spec.privilegedNamespaces must match namespace %s",
			text.Line(privileges, 200), namespace)
	}
	return why, judged
}

// refusedPrivileges lists what a revision's pod asks for that the cluster doesn't grant its namespace.
// It judges the rendered pod, so an override or a sidecar counts like any other field.
func (s *Snapshot) refusedPrivileges(rc *v1alpha1.RemoteCluster, id string) (privileges string, judged bool) {
	if picks(rc.Spec.PrivilegedNamespaces, s.namespaceLabels) {
		return "", true
	}
	content, _ := s.content(id)
	if content == nil {
		return "", false
	}
	key := renderKey{s.Current.Workload, id, content.ClusterInputs(targetOf(rc, s.Bundles[rc.Name]))}
	privileges, ok := s.engine.privileges.Get(key)
	if ok {
		return privileges, true
	}
	rendered, err := s.Render(rc.Name, id)
	if err != nil {
		// Nothing can be ordered from it either, and that reports the fault.
		return "", false
	}
	if privileges, err = revision.Privileges(rendered); err != nil {
		privileges = err.Error()
	}
	s.engine.privileges.Add(key, privileges)
	return privileges, true
}

// permitted returns the revision to order in place of id. A cluster is admitted by the current
// revision, so it never newly gets an earlier one that asks for more than it grants or serves.
func (s *Snapshot) permitted(cluster, id string) string {
	if b := s.Bundles[cluster]; id == s.Current.ID || b != nil && !b.Spec.Remove && b.Spec.Revision == id {
		return id
	}
	rc := s.Fleet.RemoteClusters[cluster]
	supports := func(id string) bool { return s.unsupportedPool(rc, id) == unsupportedReason{} }
	if refused, _ := s.refusedPrivileges(rc, id); refused == "" && (supports(id) || !supports(s.Current.ID)) {
		return id
	}
	return s.Current.ID
}
