package preview

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// engineReader implements engine.Reader for one workload. It shows the hub as it would be with the documents applied.
type engineReader struct {
	*preview
	subject subject
}

func (r engineReader) History(ctx context.Context, workload v1alpha1.Workload) (engine.History, error) {
	if r.subject.before == nil {
		return nil, nil
	}
	return load.StoredRevisions(ctx, r.reader, r.subject.ref(), workload)
}

func (r engineReader) NamespaceLabels(ctx context.Context, namespace string) (map[string]string, error) {
	switch found, err := r.lookUp(ctx, read.Query{Resource: namespaces, Name: namespace}); {
	case apierrors.IsForbidden(err):
		r.warnf("You may not read namespace %s, so this takes it to have no labels.", namespace)
	case err != nil:
		return nil, err
	case found != nil:
		return found.GetLabels(), nil
	}
	return map[string]string{corev1.LabelMetadataName: namespace}, nil
}

func (r engineReader) PlacementClusters(ctx context.Context, namespace, name string) (sets.Set[string], error) {
	ocm := schema.GroupVersion(clusterv1beta1.GroupVersion)
	pages, err := read.List[clusterv1beta1.PlacementDecision](ctx, r.reader, read.Query{
		Resource: ocm.WithResource("placementdecisions"), Namespace: namespace, Labels: clusterv1beta1.PlacementLabel + "=" + name,
	})
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	found, err := read.List[clusterv1beta1.Placement](ctx, r.reader, read.Query{Resource: ocm.WithResource("placements"), Namespace: namespace, Name: name})
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	var placement *clusterv1beta1.Placement
	if len(found) > 0 {
		placement = &found[0]
	}
	return engine.PlacementClusters(namespace, name, placement, pages)
}

func (r engineReader) Capacity(_ context.Context, cluster string) (*v1alpha1.Capacity, []v1alpha1.Bundle, error) {
	return &r.fleet[cluster].Status.Capacity, r.bundles[cluster], nil
}

func (r engineReader) Source(ctx context.Context, namespace string) revision.Source {
	return source{r.preview, ctx, namespace}
}

// source implements revision.Source for one namespace.
type source struct {
	*preview
	ctx       context.Context
	namespace string
}

func (s source) Ytsaurus(name string) (*v1alpha1.RemoteYtsaurus, error) {
	return typed[v1alpha1.RemoteYtsaurus](s.get(ytsaurus, name))
}

func (s source) ConfigMap(name string) (*corev1.ConfigMap, error) {
	return typed[corev1.ConfigMap](s.get(configMaps, name))
}

func (s source) Secret(name string) (*corev1.Secret, error) {
	object, err := s.get(secrets, name)
	if apierrors.IsForbidden(err) {
		s.warnf("You may not read Secret %s/%s. This supposes that it isn't propagated, and is wrong about the workloads that use it if it is.", s.namespace, name)
		return nil, nil
	}
	return typed[corev1.Secret](object, err)
}

func (s source) get(resource schema.GroupVersionResource, name string) (*unstructured.Unstructured, error) {
	return s.lookUp(s.ctx, read.Query{Resource: resource, Namespace: s.namespace, Name: name})
}

// lookUp returns an object from the documents, or else from the hub. It returns nil if neither has the object.
func (p *preview) lookUp(ctx context.Context, key read.Query) (*unstructured.Unstructured, error) {
	if object, known := p.inputs[key]; known {
		return object, nil
	}
	object, err := p.writer.Get(ctx, key)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	p.inputs[key] = object
	return object, nil
}

func typed[T any](object *unstructured.Unstructured, err error) (*T, error) {
	if object == nil {
		return nil, err
	}
	into := new(T)
	return into, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, into)
}
