package workload

import (
	"fmt"
	"maps"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/bundles"
	"github.com/flotilla-fleet/flotilla/hub/internal/history"
	"github.com/flotilla-fleet/flotilla/internal/plan"
	"github.com/flotilla-fleet/flotilla/internal/render"
	"github.com/flotilla-fleet/flotilla/internal/revision"
)

// renderKey identifies a rendered revision. Clusters with equal inputs share one.
type renderKey struct {
	workload                v1alpha1.WorkloadReference
	revision, clusterInputs string
}

// renderer renders any of one workload's revisions for the clusters in view.
type renderer struct {
	*shared
	view    *bundles.View
	current *revision.Revision
	past    history.History
}

// orders turns shares into what each cluster should run.
func (r *renderer) orders(shares map[string]plan.Share, adopt bool) (map[string]bundles.Order, error) {
	want := make(map[string]bundles.Order, len(shares))
	for _, cluster := range slices.Sorted(maps.Keys(shares)) {
		if r.past.Latest() != r.current.ID {
			// A revision that one cluster can't take is refused before the first cluster does.
			if _, err := r.render(cluster, r.current.ID); err != nil {
				return nil, err
			}
		}
		share := shares[cluster]
		rendered, err := r.render(cluster, share.Revision)
		if err != nil {
			return nil, err
		}
		want[cluster] = bundles.Order{Replicas: share.Replicas, Rendered: rendered, Adopt: adopt, Replaced: share.Replaced}
	}
	return want, nil
}

func (r *renderer) render(cluster, id string) (v1alpha1.Rendered, error) {
	content, err := r.content(id)
	if err != nil {
		return v1alpha1.Rendered{}, err
	}
	b := r.view.Bundles[cluster]
	target := targetOf(r.view.Fleet[cluster], b)
	// Not rendering again is why an upgrade of Flotilla restarts no pod.
	if b != nil && b.Spec.Revision == id && !b.Spec.Remove && (content == nil || b.Spec.ClusterInputs == content.ClusterInputs(target)) {
		return b.Spec.Rendered, nil
	}
	if content == nil {
		return v1alpha1.Rendered{}, fmt.Errorf("revision %s, which cluster %s needs, is no longer kept", id, cluster)
	}
	key := renderKey{r.view.Ref, id, content.ClusterInputs(target)}
	rendered, ok := r.rendered.Get(key)
	if !ok {
		if rendered, err = content.Render(target); err != nil {
			return rendered, fmt.Errorf("for cluster %s: %w", cluster, err)
		}
		r.rendered.Add(key, rendered)
	}
	return rendered, nil
}

// content returns a revision, or nil if it is no longer kept.
func (r *renderer) content(id string) (*revision.Content, error) {
	if id == r.current.ID {
		return &r.current.Content, nil
	}
	return r.history.Content(r.past, id)
}

// secrets names the copies of Secrets that these revisions can send.
func (r *renderer) secrets(ids []string) ([]string, error) {
	var copies []string
	for _, id := range ids {
		content, err := r.content(id)
		if err != nil {
			return nil, err
		}
		if content != nil {
			copies = append(copies, content.SecretCopies()...)
		}
	}
	return copies, nil
}

// targetOf describes a cluster for rendering. A WorkerPool keeps the form that it first took there.
func targetOf(rc *v1alpha1.RemoteCluster, b *v1alpha1.Bundle) revision.Target {
	cluster := render.Cluster{Name: rc.Name, Domain: rc.Spec.ClusterDomain, NativeWorkerPools: rc.Status.NativeWorkerPools}
	if b != nil {
		form := b.Spec.Form
		if held := bundles.Held(b); held != nil {
			form = held.Form
		}
		if form != "" {
			cluster.NativeWorkerPools = form == v1alpha1.FormNative
		}
	}
	return revision.Target{Cluster: cluster, Labels: rc.Labels}
}
