package engine

import (
	"fmt"
	"maps"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
)

// renderKey identifies a rendered revision. Clusters with equal inputs share a key.
type renderKey struct {
	workload                v1alpha1.WorkloadReference
	revision, clusterInputs string
}

// desiredBundles renders each share for its cluster.
func (s *Snapshot) desiredBundles(shares map[string]plan.Share, adopt bool) (map[string]DesiredBundle, error) {
	want := make(map[string]DesiredBundle, len(shares))
	for _, cluster := range slices.Sorted(maps.Keys(shares)) {
		if s.History.Latest() != s.Current.ID {
			// Check a new revision against every cluster, so that it is rejected before any cluster gets it.
			if _, err := s.Render(cluster, s.Current.ID); err != nil {
				return nil, err
			}
		}
		share := shares[cluster]
		rendered, err := s.Render(cluster, s.permittedRevision(cluster, share.Revision))
		if err != nil {
			return nil, err
		}
		privileged := s.Kind.AgentChecksPodSecurity && matches(s.Fleet.RemoteClusters[cluster].Spec.PrivilegedNamespaces, s.namespaceLabels)
		want[cluster] = DesiredBundle{Replicas: share.Replicas, Rendered: rendered, Adopt: adopt, Privileged: privileged, Replaced: share.Replaced}
	}
	return want, nil
}

// Render renders any of the workload's revisions for a cluster of the fleet.
func (s *Snapshot) Render(cluster, id string) (v1alpha1.Rendered, error) {
	content, err := s.content(id)
	if err != nil {
		return v1alpha1.Rendered{}, err
	}
	b := s.Bundles[cluster]
	target := targetOf(s.Fleet.RemoteClusters[cluster], b)
	// Reuse what the Bundle has. That is why an upgrade of Flotilla restarts no pod.
	if b != nil && b.Spec.Revision == id && !b.Spec.Remove && (content == nil || b.Spec.ClusterInputs == content.ClusterInputs(target)) {
		return b.Spec.Rendered, nil
	}
	if content == nil {
		return v1alpha1.Rendered{}, fmt.Errorf("revision %s, which cluster %s needs, is no longer kept", id, cluster)
	}
	key := renderKey{s.Current.Workload, id, content.ClusterInputs(target)}
	rendered, ok := s.engine.rendered.Get(key)
	if !ok {
		if rendered, err = content.Render(target); err != nil {
			return rendered, fmt.Errorf("for cluster %s: %w", cluster, err)
		}
		s.engine.rendered.Add(key, rendered)
	}
	return rendered, nil
}

// content returns a revision, or nil if it is no longer kept.
func (s *Snapshot) content(id string) (*revision.Content, error) {
	if id == s.Current.ID {
		return &s.Current.Content, nil
	}
	return s.engine.Content(s.History, id)
}

// SecretCopies names the copies of Secrets that these revisions can send to clusters.
func (s *Snapshot) SecretCopies(ids []string) ([]string, error) {
	var copies []string
	for _, id := range ids {
		content, err := s.content(id)
		if err != nil {
			return nil, err
		}
		if content != nil {
			copies = append(copies, content.SecretCopies()...)
		}
	}
	return copies, nil
}

// targetOf describes a cluster for rendering. A WorkerPool keeps the form that it first had on the cluster,
// unless it has a workerImage, which only the native form can run.
func targetOf(rc *v1alpha1.RemoteCluster, b *v1alpha1.Bundle) revision.Target {
	cluster := render.Cluster{
		Name: rc.Name, Domain: rc.Spec.ClusterDomain,
		NativeWorkerPools: rc.Status.NativeWorkerPools, WorkerPools: substrate.DialectOf(rc.Status.WorkerPoolAPI),
	}
	if form := formOf(b); form != "" {
		cluster.NativeWorkerPools = form == v1alpha1.FormNative
	}
	return revision.Target{Cluster: cluster, Labels: rc.Labels}
}
