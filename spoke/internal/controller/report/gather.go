package report

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// gather reads from the cache the objects that bundle state is computed from.
func (r *clusterReconciler) gather(ctx context.Context, applied *v1alpha1.AppliedBundle, in *health.Input) (err error) {
	hide := in.Outcome.SkipObservation
	if !hide && in.Spec.Observe.Delegate != nil {
		if err := r.gatherPool(ctx, applied, in); err != nil {
			return err
		}
		// Substrate's pods are selected by the pool's name alone, so they may belong to someone else's WorkerPool.
		hide = in.Pool.Object == nil && in.Outcome.ScaleTarget.UID == "" && (!in.Spec.Remove || in.Outcome.Done)
	}
	if hide {
		if !in.Spec.Observe.Only {
			pods, err := r.spoke.Pods(applied)
			in.PodsHidden = len(pods) > 0 || err != nil
		}
		return nil
	}
	if in.Pods, err = r.spoke.Pods(applied); err != nil {
		return err
	}
	if protocol.CarriesManifests(in.Spec) {
		err = r.gatherManifests(applied, in)
	} else {
		err = r.gatherRendered(ctx, applied, in)
	}
	if err != nil {
		return err
	}
	return r.gatherCauses(ctx, applied.Name, in)
}

// gatherCauses reads the events and the nodes that may explain why pods aren't ready.
func (r *clusterReconciler) gatherCauses(ctx context.Context, bundle string, in *health.Input) (err error) {
	var involved []types.UID
	if in.StatefulSet != nil {
		involved = append(involved, in.StatefulSet.UID)
		for i := range in.Pods {
			events, err := r.spoke.EarlierWarnings(ctx, &in.Pods[i])
			if err != nil {
				return err
			}
			in.EarlierWarnings = append(in.EarlierWarnings, events...)
		}
	}
	nodes := sets.New[string]()
	groups := [][]corev1.Pod{in.Pods}
	for _, manifest := range in.Manifests {
		groups, involved = append(groups, manifest.Pods), append(involved, manifest.UID)
	}
	for _, pods := range groups {
		for i := range pods {
			if !inspect.PodReady(&pods[i]) || pods[i].DeletionTimestamp != nil {
				involved = append(involved, pods[i].UID)
				nodes.Insert(pods[i].Spec.NodeName)
			}
		}
	}
	in.Warnings = map[types.UID][]corev1.Event{}
	for _, uid := range involved {
		if in.Warnings[uid], err = r.spoke.Warnings(ctx, uid); err != nil {
			return err
		}
	}
	in.UnreadyNodes, err = r.unreadyNodes(ctx, bundle, nodes.Delete(""))
	return err
}

// gatherRendered reads the Services and the scale target of a kind that Flotilla renders. It ignores a broken
// watch, because the apply controller reports that for each workload that has such an object.
func (r *clusterReconciler) gatherRendered(ctx context.Context, applied *v1alpha1.AppliedBundle, in *health.Input) (err error) {
	if in.Services, err = r.spoke.Services(ctx, applied); cache.IsWatchError(err) && in.Spec.Observe.Only {
		in.Outcome.Problems = append(slices.Clip(in.Outcome.Problems), watchProblem(err))
	} else if cache.IgnoreWatchError(err) != nil {
		return err
	}
	target := in.Outcome.ScaleTarget
	key := client.ObjectKey{Namespace: in.Spec.Workload.Namespace, Name: target.Name}
	switch target.Kind {
	case "Deployment":
		in.Deployment, err = cached.Get(ctx, r.spoke.Cache, key, &appsv1.Deployment{})
	case "StatefulSet":
		in.StatefulSet, err = cached.Get(ctx, r.spoke.Cache, key, &appsv1.StatefulSet{})
	}
	return cache.IgnoreWatchError(err)
}
