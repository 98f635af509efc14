package engine

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
)

// renderKey identifies a rendered revision. Clusters with equal inputs share a key.
type renderKey struct {
	content       [sha256.Size]byte
	clusterInputs string
	sidecarImage  string
}

// renderShares sets the decision's desired Bundles, and lists those that the hub must leave as they are.
func (s *Snapshot) renderShares(decision *Decision, admission *admission) {
	adopt := s.Workload.GetAnnotations()[v1alpha1.AnnotationAdopt] == "true"
	decision.Desired = make(map[string]DesiredBundle, len(decision.Plan.Shares))
	for _, cluster := range slices.Sorted(maps.Keys(decision.Plan.Shares)) {
		share, m, b := decision.Plan.Shares[cluster], s.Fleet.member(cluster), s.Bundles[cluster]
		rendered, err := s.Render(cluster, share.Revision)
		// Whatever the planner has decided, no new bytes go to a cluster unless they pass Pod Security.
		fresh := b == nil || !sameObjects(b.Spec.Objects, rendered.Objects)
		// A new label can bring in an override that the agent is too old for. It would then decline every change of its share.
		outgrown := fresh && b != nil && !b.Spec.Remove && b.Spec.Revision == share.Revision && agentTooOld(m.RemoteCluster, v1alpha1.BundleSpec{Rendered: rendered})
		if err != nil || outgrown || fresh && (admission.Refusals(share.Revision)[cluster].Forbids || admission.whyTooPrivileged(m, rendered) != "") {
			if b == nil || b.Spec.Remove || b.Spec.Revision != share.Revision {
				// The cluster runs pods from an earlier hub, and there is nothing to send in their place.
				decision.Untouched = append(decision.Untouched, cluster)
				continue
			}
			rendered = b.Spec.Rendered
		}
		decision.Desired[cluster] = DesiredBundle{
			Replicas: share.Replicas, Rendered: rendered, Adopt: adopt, Replaced: share.Replaced,
			Privileged: s.Kind.AgentChecksPodSecurity && admission.allowsPrivileges(m), Autoscaled: sendsAutoscaled(m.RemoteCluster, &rendered),
		}
	}
}

// sendsAutoscaled reports whether a Bundle says that its cluster is autoscaled. An older agent would drop the field from
// its AppliedBundle, and never get it. So the field waits for the agent's upgrade, and then arrives in a new generation.
func sendsAutoscaled(rc *v1alpha1.RemoteCluster, rendered *v1alpha1.Rendered) bool {
	// The agent makes room only for pods that Flotilla renders, and those have a template hash.
	return rc.Spec.Autoscaled && rc.Status.Protocol >= protocol.AutoscaledBundles && rendered.Observe.TemplateHash != ""
}

// Render renders any of the workload's revisions for a cluster of the fleet.
func (s *Snapshot) Render(cluster, id string) (v1alpha1.Rendered, error) {
	content, err := s.content(id)
	if err != nil {
		return v1alpha1.Rendered{}, err
	}
	b := s.Bundles[cluster]
	target := targetOf(s.Fleet.RemoteClusters[cluster], b)
	// The Bundle of a restored or rebuilt hub may have another image of the sidecar than the pods do.
	if b != nil && reusable(b, id, content, target) && (content == nil || b.Status.Held == nil || b.Status.Held.Sidecar == nil) {
		return b.Spec.Rendered, nil
	}
	if content == nil {
		return v1alpha1.Rendered{}, fmt.Errorf("the hub no longer has revision %s", id)
	}
	target.SidecarImage = s.engine.SidecarImage
	rendered, err := s.engine.render(content, target)
	if err != nil || b == nil || !content.HasSidecar() {
		return rendered, err
	}
	known := []*v1alpha1.BundleSidecar{ptr.Deref(b.Status.Held, v1alpha1.HeldOrder{}).Sidecar, protocol.SidecarOf(&b.Spec), b.Status.ProvenSidecar}
	for _, running := range known {
		if running != nil && running.TemplateHash == rendered.Observe.TemplateHash {
			// Pods of this template may run, and a new image of Flotilla must not restart them.
			target.SidecarImage = running.Image
			return s.engine.render(content, target)
		}
	}
	return rendered, nil
}

// render caches content.Render.
func (e *Engine) render(content *revision.Content, target revision.Target) (_ v1alpha1.Rendered, err error) {
	key := renderKey{content.Digest(), content.ClusterInputs(target), target.SidecarImage}
	rendered, ok := e.rendered.Get(key)
	if !ok {
		if rendered, err = content.Render(target); err != nil {
			return rendered, fmt.Errorf("for cluster %s: %w", target.Cluster.Name, err)
		}
		e.rendered.Add(key, rendered, sizeOf(&rendered))
	}
	return rendered, nil
}

// reusable reports whether a Bundle has a revision already, rendered from the cluster's present inputs. Reusing
// it is why an upgrade of Flotilla restarts no pod. content is nil if the revision is no longer kept.
func reusable(b *v1alpha1.Bundle, id string, content *revision.Content, target revision.Target) bool {
	return b.Spec.Revision == id && !b.Spec.Remove && (content == nil || b.Spec.ClusterInputs == content.ClusterInputs(target))
}

// sizeOf estimates the memory that a value takes by the length of its JSON.
func sizeOf[T any](value *T) int {
	// The values come from JSON, so encoding can't fail.
	data, _ := json.Marshal(value)
	return len(data)
}

// content returns a revision, or nil if it is no longer kept.
func (s *Snapshot) content(id string) (*revision.Content, error) {
	if s.Current != nil && id == s.Current.ID {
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
