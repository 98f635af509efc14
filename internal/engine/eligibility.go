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

// equivalenceClass is everything that decides a cluster's eligibility for one workload.
// A cluster's name and domain reach the rendered pod too, but don't affect its privileges.
type equivalenceClass struct {
	// selectors and support are those of the cluster's member.
	selectors int
	// overrides has a bit for each override that matches the cluster.
	overrides uint64
	// native is true if a WorkerPool takes the native form on the cluster.
	native  bool
	support int
}

// eligibility says why a workload may not run on a cluster, and what the cluster lacks to run it. It is zero for an eligible cluster.
type eligibility struct {
	disallowed  string
	unsupported unsupportedReason
}

// clusters returns the fleet's clusters, with Disallowed and Unsupported set for this workload.
// It copies the Fleet's slice only if it has to set one of them.
func (s *Snapshot) clusters(policy *plan.Policy) []plan.Cluster {
	clusters, shared := s.Fleet.clusters, true
	known := map[equivalenceClass]eligibility{}
	for i, m := range s.Fleet.members {
		c, b := &s.Fleet.clusters[i], s.Bundles[m.Name]
		if len(s.Current.Overrides) > 0 && b == nil && !policy.Selects(*c) {
			// Skip a cluster that can't get a share, to save rendering its combination of overrides.
			continue
		}
		target := targetOf(m.RemoteCluster, b)
		class := equivalenceClass{m.selectors, s.Current.MatchedOverrides(target), target.Cluster.NativeWorkerPools, m.support}
		v, ok := known[class]
		if !ok {
			v.unsupported = s.unsupported(m.RemoteCluster)
			if v.disallowed, ok = s.disallowed(m.RemoteCluster); ok {
				known[class] = v
			}
		}
		if v.unsupported.noSubstrate && formOf(b) == v1alpha1.FormDeployment && !b.Spec.Remove {
			// These workers run as a Deployment, and the revision needs substrate. No rollout could update them, so move them away.
			v.disallowed = cmp.Or(v.disallowed, v.unsupported.message)
		}
		if s.placementClusters != nil && !s.placementClusters.Has(c.Name) {
			v.disallowed = "OCM Placement " + s.Workload.FleetSpec().Placement.OCMPlacement + " doesn't select it"
		}
		if v == (eligibility{}) {
			continue
		}
		if shared {
			clusters, shared = slices.Clone(clusters), false
		}
		clusters[i].Disallowed, clusters[i].Unsupported = v.disallowed, v.unsupported.message
	}
	return clusters
}

// disallowed says why the workload may not run on a cluster, or returns "" if it may.
// checked is false if there was no rendered pod to check, so that the result says nothing about other clusters.
func (s *Snapshot) disallowed(rc *v1alpha1.RemoteCluster) (why string, checked bool) {
	namespace := s.Workload.GetNamespace()
	if why := WhyNamespaceDenied(rc, namespace, s.namespaceLabels); why != "" {
		return why, true
	}
	privileges, checked := s.refusedPrivileges(rc, s.Current.ID)
	if privileges != "" {
		why = fmt.Sprintf("the pod goes beyond Pod Security baseline (%s), so the RemoteCluster's spec.privilegedNamespaces must match namespace %s",
			text.Line(privileges, 200), namespace)
	}
	return why, checked
}

// refusedPrivileges lists the privileges that a revision's pod needs and that the cluster doesn't grant to the workload's namespace.
// It checks the rendered pod, so an override or a sidecar counts like any other field.
func (s *Snapshot) refusedPrivileges(rc *v1alpha1.RemoteCluster, id string) (privileges string, checked bool) {
	if matches(rc.Spec.PrivilegedNamespaces, s.namespaceLabels) {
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
		// desiredBundles reports the error if the cluster gets this revision.
		return "", false
	}
	if privileges, err = revision.Privileges(rendered); err != nil {
		privileges = err.Error()
	}
	s.engine.privileges.Add(key, privileges)
	return privileges, true
}

// permittedRevision returns id, or the current revision if the cluster may not start running id.
// Eligibility is checked for the current revision only, and an earlier revision may need more than the cluster grants or serves.
func (s *Snapshot) permittedRevision(cluster, id string) string {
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
