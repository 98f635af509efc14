package query

import (
	"context"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// proofs maps the UID of a pod's controller to the Bundle that was proved to own it. A removal deletes the controller
// first, and the log of a pod that is finishing its work can then still be followed.
type proofs = lru.Cache[types.UID, string]

const maxProofs = 1024

// intermediates are the kinds that stand between a Bundle's object and its pods.
var intermediates = map[string]schema.GroupVersionResource{
	"ReplicaSet": appsv1.SchemeGroupVersion.WithResource("replicasets"),
	"Job":        batchv1.SchemeGroupVersion.WithResource("jobs"),
}

// workload is one query's view of a Bundle on the spoke.
type workload struct {
	spoke              *provider.Spoke
	core               corev1client.CoreV1Interface
	metadata           metadata.Interface
	cluster, namespace string
	applied            *v1alpha1.AppliedBundle
	proofs             *proofs
	now                time.Time

	// objects has the names of the Bundle's objects, by UID.
	objects map[types.UID]string
	// unwatched names an object that may exist and own pods, but that the agent can't see yet, as after a reconnect.
	unwatched string
	// foreign has the controllers that turned out not to be the Bundle's.
	foreign map[types.UID]bool
}

// findObjects finds the objects that the agent has applied for the Bundle. Every proof of ownership ends at one of their UIDs.
func (w *workload) findObjects(ctx context.Context) error {
	w.objects, w.foreign = map[types.UID]string{}, map[types.UID]bool{}
	bundle := w.applied.Name
	if protocol.CarriesManifests(&w.applied.Spec.BundleSpec) {
		for _, entry := range w.applied.Status.Inventory {
			if live := w.spoke.Appliers.Cached(bundle, entry.ObjectReference); live != nil && inspect.BundleOf(live) == bundle {
				w.objects[live.GetUID()] = live.GetName()
			} else if inspect.MakesPods(entry.ObjectReference) && !w.spoke.Appliers.Watches(bundle, entry.ObjectReference) {
				w.unwatched = entry.String()
			}
		}
		return nil
	}
	for _, kind := range cache.RenderedKinds(w.spoke.PoolVersion) {
		labelled, err := w.spoke.ListLabelled(ctx, kind, w.namespace, bundle)
		if err != nil {
			return err
		}
		for _, object := range labelled {
			if inspect.AppliedFields(object) == "" {
				continue
			}
			w.objects[object.GetUID()] = object.GetName()
			if !kind.Dynamic() {
				continue
			}
			// Substrate makes a native pool's Deployment.
			deployments, err := w.spoke.DeploymentsOf(ctx, object)
			if err != nil {
				return err
			}
			for i := range deployments {
				w.objects[deployments[i].UID] = deployments[i].Name
			}
		}
	}
	return nil
}

// owns reports whether an object is one of the Bundle's, or a ReplicaSet or Job that one of those controls.
func (w *workload) owns(ctx context.Context, kind, name string, uid types.UID) (bool, error) {
	if bundle, _ := w.proofs.Get(uid); bundle == w.applied.Name || w.objects[uid] != "" {
		return true, nil
	}
	resource, isIntermediate := intermediates[kind]
	if !isIntermediate || w.foreign[uid] {
		return false, nil
	}
	object, err := w.metadata.Resource(resource).Namespace(w.namespace).Get(ctx, name, metav1.GetOptions{})
	if client.IgnoreNotFound(err) != nil {
		return false, err
	}
	if err == nil && object.UID == uid {
		if owner := metav1.GetControllerOfNoCopy(object); owner != nil && w.objects[owner.UID] != "" {
			w.proofs.Add(uid, w.applied.Name)
			return true, nil
		}
	}
	w.foreign[uid] = true
	return false, nil
}

// ownPods returns the pods that the Bundle's objects own. Labels and names only find the candidates.
func (w *workload) ownPods(ctx context.Context) (own []corev1.Pod, err error) {
	divided, err := w.spoke.Pods(w.applied)
	if err != nil {
		return nil, err
	}
	others, err := w.spoke.UndividedPods(w.applied)
	if err != nil {
		return nil, err
	}
	for _, pod := range slices.Concat(divided, others) {
		owned := w.objects[pod.UID] != ""
		if owner := metav1.GetControllerOfNoCopy(&pod); owner != nil && !owned {
			if owned, err = w.owns(ctx, owner.Kind, owner.Name, owner.UID); err != nil {
				return nil, err
			}
			if owned {
				w.proofs.Add(owner.UID, w.applied.Name)
			}
		}
		if owned {
			own = append(own, pod)
		} else if w.unwatched != "" {
			return nil, podquery.Failf(v1alpha1.QueryReadFailed, "The agent of %s doesn't see %s yet.", w.cluster, w.unwatched)
		}
	}
	return own, nil
}
