package heartbeat

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/version"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// description is the part of a cluster's report that doesn't come from a cache.
type description struct {
	// version is the spoke's Kubernetes version, if known.
	version    string
	token      *v1alpha1.TokenReport
	trustedCAs []string
}

// reportCluster writes the agent's part of the RemoteCluster's status, if it has changed.
func reportCluster(ctx context.Context, hub *provider.Hub, rc *v1alpha1.RemoteCluster, d description) error {
	var nodes corev1.NodeList
	if err := hub.Spoke.Cache.List(ctx, &nodes, client.UnsafeDisableDeepCopy); cache.IgnoreWatchError(err) != nil {
		return err
	}
	orphans, err := orphansOf(ctx, hub)
	if err != nil {
		return err
	}
	drain, err := drainReportOf(ctx, hub.Spoke, rc)
	if err != nil {
		return err
	}
	features, err := featuresOf(ctx, hub.Spoke)
	if err != nil {
		// Send the heartbeat anyway.
		log.FromContext(ctx).Error(err, "Can't tell what the spoke has opted in to")
		features = rc.Status.Features
	}
	pools := hub.Spoke.WorkerPoolAPI()
	if last := rc.Status.WorkerPoolAPI; pools != nil && last != nil && pools.Version == last.Version && len(pools.Fields) == 0 {
		// Keep the last known fields. Otherwise the hub would guess them, and rewrite the pools.
		pools = last
	}
	report := v1alpha1.ClusterReport{
		Version: cmp.Or(text.Line(d.version, 64), rc.Status.Version), AgentVersion: text.Line(version.String(), 64),
		NativeWorkerPools: pools != nil, WorkerPoolAPI: pools,
		Protocol: hub.Spoke.Protocol, Features: slices.Sorted(slices.Values(features)), Drain: drain,
		Token: d.token, TrustedCAs: d.trustedCAs[max(0, len(d.trustedCAs)-v1alpha1.MaxTrustedCAs):],
		Nodes: int32(len(nodes.Items)), OrphanCount: int32(len(orphans)), Orphans: orphans[:min(len(orphans), v1alpha1.MaxListedWorkloads)],
	}
	if equality.Semantic.DeepEqual(report, rc.Status.ClusterReport) {
		return nil
	}
	described := rc.DeepCopy()
	described.Status.ClusterReport = report
	if err := hub.GetClient().Status().Patch(ctx, described, client.MergeFrom(rc)); err != nil {
		return fmt.Errorf("describing the cluster: %w", err)
	}
	return nil
}

// orphansOf lists the workloads that run on the spoke and have no Bundle.
func orphansOf(ctx context.Context, hub *provider.Hub) ([]v1alpha1.WorkloadReference, error) {
	var bundles v1alpha1.AppliedBundleList
	if err := hub.Spoke.Cache.List(ctx, &bundles, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	var orphans []v1alpha1.WorkloadReference
	for i := range bundles.Items {
		applied := &bundles.Items[i]
		b, err := hub.Bundle(ctx, applied.Name)
		if err != nil {
			return nil, err
		}
		if b == nil && !applied.Spec.Remove && !applied.Spec.Observe.Only {
			orphans = append(orphans, applied.Spec.Workload)
		}
	}
	slices.SortFunc(orphans, func(a, b v1alpha1.WorkloadReference) int { return cmp.Compare(a.String(), b.String()) })
	return orphans, nil
}

// featuresOf lists what the spoke's owner has opted in to, or has given the rights for.
func featuresOf(ctx context.Context, spoke *provider.Spoke) (features []v1alpha1.Feature, err error) {
	logs, err := spoke.AnswersQueries(ctx)
	if err != nil {
		return nil, err
	}
	if logs {
		features = append(features, v1alpha1.FeatureLogs)
	}
	usage, err := spoke.SupportsUsage(ctx)
	if err != nil {
		return nil, err
	}
	if usage {
		features = append(features, v1alpha1.FeatureUsage)
	}
	// Ask only where the appliers' namespace exists. That keeps forbidden impersonations out of other spokes' audit logs.
	ns, err := cached.Get(ctx, spoke.Cache, client.ObjectKey{Name: names.ApplierNamespace}, &corev1.Namespace{})
	if ns == nil || spoke.Protocol < protocol.Manifests {
		return features, err
	}
	if allowed, err := spoke.Appliers.MayImpersonate(ctx); !allowed {
		return features, err
	}
	return append(features, v1alpha1.FeatureManifests), nil
}
