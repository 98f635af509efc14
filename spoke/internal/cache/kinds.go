// Package cache defines what an agent caches of its spoke, and finds in that cache the objects
// and pods of one Bundle.
package cache

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// FieldManager owns the fields that an agent applies.
const FieldManager = names.Agent

// Kind is a kind of object that the agent applies.
type Kind struct {
	schema.GroupVersionKind
	// ReadByPods marks the kinds that running pods may still read.
	ReadByPods bool
	New        func() client.Object
	NewList    func() client.ObjectList
	// Resource and ClusterScoped are known only of a Dynamic kind. The others have namespaces.
	Resource      string
	ClusterScoped bool
}

// RenderedKinds lists what the agent applies with its own rights: the kinds that Flotilla renders.
// poolVersion is that of its ate.dev WorkerPools, if it has any.
func RenderedKinds(poolVersion string) []Kind {
	core, apps := corev1.SchemeGroupVersion, appsv1.SchemeGroupVersion
	kinds := []Kind{
		{GroupVersionKind: core.WithKind("Secret"), ReadByPods: true, New: newObject[corev1.Secret], NewList: newList[corev1.SecretList]},
		{GroupVersionKind: core.WithKind("ConfigMap"), ReadByPods: true, New: newObject[corev1.ConfigMap], NewList: newList[corev1.ConfigMapList]},
		{GroupVersionKind: core.WithKind("Service"), New: newObject[corev1.Service], NewList: newList[corev1.ServiceList]},
		{GroupVersionKind: apps.WithKind("Deployment"), New: newObject[appsv1.Deployment], NewList: newList[appsv1.DeploymentList]},
		{GroupVersionKind: apps.WithKind("StatefulSet"), New: newObject[appsv1.StatefulSet], NewList: newList[appsv1.StatefulSetList]},
	}
	if poolVersion != "" {
		kinds = append(kinds, PoolKind(poolVersion))
	}
	return kinds
}

// DynamicKind describes a kind that has no Go type here.
func DynamicKind(gvk schema.GroupVersionKind, resource string, namespaced bool) Kind {
	return Kind{
		GroupVersionKind: gvk, Resource: resource, ClusterScoped: !namespaced,
		New: func() client.Object {
			u := &unstructured.Unstructured{}
			u.SetGroupVersionKind(gvk)
			return u
		},
		NewList: func() client.ObjectList {
			u := &unstructured.UnstructuredList{}
			u.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
			return u
		},
	}
}

func newObject[T any, P interface {
	*T
	client.Object
}]() client.Object {
	return P(new(T))
}

func newList[T any, P interface {
	*T
	client.ObjectList
}]() client.ObjectList {
	return P(new(T))
}

// BundleOf returns the name of the Bundle that obj is labelled with, if any.
func BundleOf(obj metav1.Object) string {
	return obj.GetLabels()[v1alpha1.LabelBundle]
}

// AppliedFields returns the fields of obj that an agent has applied, as the JSON of a FieldsV1, or "".
func AppliedFields(obj metav1.Object) string {
	entries := obj.GetManagedFields()
	if i := slices.IndexFunc(entries, IsAgentEntry); i >= 0 && entries[i].FieldsV1 != nil {
		return entries[i].FieldsV1.GetRawString()
	}
	return ""
}

// IsAgentEntry reports whether an entry of managedFields is an agent's apply.
func IsAgentEntry(e metav1.ManagedFieldsEntry) bool {
	return e.Manager == FieldManager && e.Operation == metav1.ManagedFieldsOperationApply
}

// Replicas returns spec.replicas of an object that scales.
func Replicas(obj client.Object) (int32, bool) {
	var replicas *int32
	switch o := obj.(type) {
	case *appsv1.Deployment:
		replicas = o.Spec.Replicas
	case *appsv1.StatefulSet:
		replicas = o.Spec.Replicas
	case *unstructured.Unstructured:
		n, ok, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
		return int32(n), ok //nolint:gosec // The field is an int32.
	}
	if replicas == nil {
		return 0, false
	}
	return *replicas, true
}

// Selector returns the pod selector of a Deployment or StatefulSet.
func Selector(obj client.Object) *metav1.LabelSelector {
	switch o := obj.(type) {
	case *appsv1.Deployment:
		return o.Spec.Selector
	case *appsv1.StatefulSet:
		return o.Spec.Selector
	default:
		return nil
	}
}
