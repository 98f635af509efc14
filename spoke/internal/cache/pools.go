package cache

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
)

const byPool = "pool"

// PoolKind is substrate's own kind, in the version that a spoke serves.
func PoolKind(version string) Kind {
	return DynamicKind(substrate.WorkerPool.WithVersion(version), "workerpools", true)
}

// poolOf returns the reference to the ate.dev WorkerPool that controls a Deployment, or nil.
func poolOf(deployment metav1.Object) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(deployment)
	if owner == nil || schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() != substrate.WorkerPool {
		return nil
	}
	return owner
}

func poolUID(deployment client.Object) []string {
	if pool := poolOf(deployment); pool != nil {
		return []string{string(pool.UID)}
	}
	return nil
}

// DeploymentsOf returns the Deployments that an ate.dev WorkerPool controls. Their names differ between releases of substrate.
func (f Finder) DeploymentsOf(ctx context.Context, pool client.Object) ([]appsv1.Deployment, error) {
	var list appsv1.DeploymentList
	err := f.cache.List(ctx, &list, client.InNamespace(pool.GetNamespace()), client.MatchingFields{byPool: string(pool.GetUID())}, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// BundlesDelegating names the Bundle whose native WorkerPool would control this Deployment.
func (f Finder) BundlesDelegating(_ context.Context, deployment client.Object) []string {
	pool := poolOf(deployment)
	if pool == nil {
		return nil
	}
	return []string{names.Bundle(v1alpha1.WorkloadReference{Kind: "WorkerPool", Namespace: deployment.GetNamespace(), Name: pool.Name})}
}
