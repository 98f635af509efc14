package heartbeat

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// The limits of a DrainReport.
const maxNamespaces, maxPodNames = 100, 3

// drainReportOf lists the pods that a drain doesn't move. It is nil unless the cluster is drained.
func drainReportOf(ctx context.Context, spoke *provider.Spoke, rc *v1alpha1.RemoteCluster) (*v1alpha1.DrainReport, error) {
	if !slices.ContainsFunc(rc.Spec.Taints, func(t clusterv1.Taint) bool { return t.Key == v1alpha1.TaintDrain }) {
		return nil, nil
	}
	report := &v1alpha1.DrainReport{}
	others, err := otherPods(ctx, spoke)
	for _, namespace := range slices.Sorted(maps.Keys(others))[:min(len(others), maxNamespaces)] {
		pods := slices.Sorted(slices.Values(others[namespace]))
		report.OtherPods = append(report.OtherPods, v1alpha1.NamespacePods{Namespace: namespace, Count: int32(len(pods)), Names: pods[:min(len(pods), maxPodNames)]})
	}
	// A broken watch of pods shows on every workload, and mustn't stop the heartbeat.
	return report, cache.IgnoreWatchError(err)
}

// otherPods names the running pods that belong to no workload, by namespace. It looks only where the spoke's owner lets Flotilla look.
func otherPods(ctx context.Context, spoke *provider.Spoke) (map[string][]string, error) {
	own, err := workloadPods(ctx, spoke)
	if err != nil {
		return nil, err
	}
	var namespaces corev1.NamespaceList
	if err := spoke.Cache.List(ctx, &namespaces, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	others := map[string][]string{}
	for i := range namespaces.Items {
		ns := &namespaces.Items[i]
		if names.Reserved(ns.Name) || !inspect.NamespaceAllowed(ns, spoke.AllowNamespaces) {
			continue
		}
		err := spoke.Cache.EachPod(ns.Name, labels.Everything(), func(pod *corev1.Pod) {
			if owner := metav1.GetControllerOfNoCopy(pod); !own.Has(pod.UID) && !inspect.PodEnded(pod) && (owner == nil || owner.Kind != "DaemonSet") {
				others[ns.Name] = append(others[ns.Name], pod.Name)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return others, nil
}

func workloadPods(ctx context.Context, spoke *provider.Spoke) (sets.Set[types.UID], error) {
	var bundles v1alpha1.AppliedBundleList
	if err := spoke.Cache.List(ctx, &bundles, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	own := sets.New[types.UID]()
	for i := range bundles.Items {
		applied := &bundles.Items[i]
		if applied.Spec.Observe.Only {
			continue
		}
		for _, find := range []func(*v1alpha1.AppliedBundle) ([]corev1.Pod, error){spoke.Pods, spoke.UndividedPods} {
			pods, err := find(applied)
			if err != nil {
				return nil, err
			}
			for j := range pods {
				own.Insert(pods[j].UID)
			}
		}
	}
	return own, nil
}
