package ocm

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
)

const (
	// importedAnnotation on a RemoteCluster contains the JSON of type imported.
	importedAnnotation = "flotilla.dev/ocm-imported"
	maxClaims          = 32
)

// imported lists the labels and taints that came from the ManagedCluster. They are removed when the
// ManagedCluster loses them, while those that an administrator added stay.
type imported struct {
	Labels []string `json:"labels,omitempty"`
	Taints []string `json:"taints,omitempty"`
}

type importer struct {
	client  client.Client
	retries *expectations.Retries[string]
}

func setupImport(mgr manager.Manager, clk clock.WithDelayedExecution) error {
	return builder.ControllerManagedBy(mgr).
		For(&clusterv1.ManagedCluster{}).
		Watches(&v1alpha1.RemoteCluster{}, &handler.EnqueueRequestForObject{}).
		WithOptions(process.FIFOOptions(clk, 2)).
		Complete(importer{mgr.GetClient(), expectations.NewRetries[string](clk)})
}

func (i importer) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	err := i.reconcile(ctx, req.NamespacedName)
	if apierrors.IsInvalid(err) {
		// For example, the name has over 46 characters. A retry can't fix that.
		log.FromContext(ctx).Error(err, "Can't import the ManagedCluster")
		err = nil
	}
	return i.retries.RequeueIfCacheStale(req.Name, reconcile.Result{}, client.IgnoreNotFound(err))
}

func (i importer) reconcile(ctx context.Context, key client.ObjectKey) error {
	// A ManagedCluster that is gone or no longer accepted changes nothing: a missing object must never stop pods.
	managed := &clusterv1.ManagedCluster{}
	if err := i.client.Get(ctx, key, managed); err != nil || !managed.Spec.HubAcceptsClient || managed.DeletionTimestamp != nil {
		return err
	}
	rc := &v1alpha1.RemoteCluster{}
	if err := i.client.Get(ctx, key, rc); apierrors.IsNotFound(err) {
		rc.Name, rc.Labels = key.Name, map[string]string{v1alpha1.LabelOCM: "true"}
		return i.client.Create(ctx, withImported(rc, managed))
	} else if err != nil || rc.Labels[v1alpha1.LabelOCM] != "true" || rc.DeletionTimestamp != nil {
		return err
	}
	if next := withImported(rc, managed); !equality.Semantic.DeepEqual(rc, next) {
		return i.client.Patch(ctx, next, client.MergeFromWithOptions(rc, client.MergeFromWithOptimisticLock{}))
	}
	claims := managed.Status.ClusterClaims[:min(len(managed.Status.ClusterClaims), maxClaims)]
	if slices.Equal(claims, rc.Status.Claims) {
		return nil
	}
	next := rc.DeepCopy()
	next.Status.Claims = claims
	return i.client.Status().Patch(ctx, next, client.MergeFrom(rc))
}

// withImported returns a copy of rc with the ManagedCluster's present labels and taints.
func withImported(rc *v1alpha1.RemoteCluster, managed *clusterv1.ManagedCluster) *v1alpha1.RemoteCluster {
	rc = rc.DeepCopy()
	var before, after imported
	// Without a valid annotation, nothing counts as imported, and so nothing is removed.
	_ = json.Unmarshal([]byte(rc.Annotations[importedAnnotation]), &before)

	for _, key := range before.Labels {
		delete(rc.Labels, key)
	}
	for _, key := range slices.Sorted(maps.Keys(managed.Labels)) {
		// A managed cluster can label itself, and Flotilla's labels identify the cluster.
		if !strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") {
			metav1.SetMetaDataLabel(&rc.ObjectMeta, key, managed.Labels[key])
			after.Labels = append(after.Labels, key)
		}
	}

	for _, taint := range managed.Spec.Taints {
		// Flotilla judges liveness itself.
		if taint.Key == clusterv1.ManagedClusterTaintUnreachable || taint.Key == clusterv1.ManagedClusterTaintUnavailable {
			continue
		}
		i := slices.IndexFunc(rc.Spec.Taints, func(t clusterv1.Taint) bool { return taintID(t) == taintID(taint) })
		switch {
		case i < 0:
			rc.Spec.Taints = append(rc.Spec.Taints, taint)
		case !slices.Contains(before.Taints, taintID(taint)):
			continue
		default:
			rc.Spec.Taints[i].Value = taint.Value
		}
		after.Taints = append(after.Taints, taintID(taint))
	}
	rc.Spec.Taints = slices.DeleteFunc(rc.Spec.Taints, func(t clusterv1.Taint) bool {
		return slices.Contains(before.Taints, taintID(t)) && !slices.Contains(after.Taints, taintID(t))
	})

	// Two lists of strings always encode.
	record, _ := json.Marshal(after)
	metav1.SetMetaDataAnnotation(&rc.ObjectMeta, importedAnnotation, string(record))
	return rc
}

func taintID(t clusterv1.Taint) string { return t.Key + ":" + string(t.Effect) }
