package cache

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Kind is a kind of object that the agent applies.
type Kind struct {
	schema.GroupVersionKind
	// ReadByPods marks the kinds that running pods may still read.
	ReadByPods bool
	New        func() client.Object
	NewList    func() client.ObjectList
	// Resource and ClusterScoped are set only by DynamicKind. All the other kinds are namespaced.
	Resource      string
	ClusterScoped bool
}

// Dynamic reports whether the Kind comes from DynamicKind.
func (k Kind) Dynamic() bool { return k.Resource != "" }

// RenderedKinds lists the kinds that Flotilla renders, which the agent applies with its own rights.
// poolVersion is the version of the spoke's ate.dev WorkerPools, or "".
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
