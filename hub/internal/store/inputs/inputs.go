// Package inputs reads a workload's inputs for the engine, from the hub's cache.
package inputs

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/revisions"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/sizedcache"
)

const configMapCacheBytes = 32 << 20

// Placements looks up OCM Placements.
type Placements interface {
	// Decided returns the clusters that a Placement selects.
	Decided(ctx context.Context, placement client.ObjectKey) (sets.Set[string], error)
}

// Reader implements engine.Reader.
type Reader struct {
	engine.QuotaReader
	cache, uncached client.Reader
	revisions       *revisions.Store
	placements      Placements
	// configMaps holds the ConfigMaps that were read last. The hub's cache has only their metadata,
	// because the hub needs the data of few.
	configMaps *sizedcache.Cache[types.UID, *corev1.ConfigMap]
}

// NewReader returns a Reader over mgr's cache.
func NewReader(mgr manager.Manager, history *revisions.Store, placements Placements, quotas engine.QuotaReader) *Reader {
	configMaps := sizedcache.New[types.UID, *corev1.ConfigMap](configMapCacheBytes)
	return &Reader{QuotaReader: quotas, cache: mgr.GetCache(), uncached: mgr.GetAPIReader(), revisions: history, placements: placements, configMaps: configMaps}
}

// History implements engine.Reader.
func (r *Reader) History(ctx context.Context, workload v1alpha1.Workload) (engine.History, error) {
	return r.revisions.Read(ctx, workload)
}

// NamespaceLabels implements engine.Reader.
func (r *Reader) NamespaceLabels(ctx context.Context, namespace string) (map[string]string, error) {
	return NamespaceLabels(ctx, r.cache, namespace)
}

// PlacementClusters implements engine.Reader.
func (r *Reader) PlacementClusters(ctx context.Context, namespace, name string) (sets.Set[string], error) {
	return r.placements.Decided(ctx, client.ObjectKey{Namespace: namespace, Name: name})
}

// Capacity implements engine.Reader. It reads the RemoteCluster again, because the report in an engine.Fleet may be older.
func (r *Reader) Capacity(ctx context.Context, cluster string) (*v1alpha1.Capacity, []v1alpha1.Bundle, error) {
	rc, err := cached.Get(ctx, r.cache, client.ObjectKey{Name: cluster}, &v1alpha1.RemoteCluster{})
	if rc == nil {
		return nil, nil, err
	}
	var list v1alpha1.BundleList
	if err := r.cache.List(ctx, &list, client.InNamespace(names.ClusterNamespace(cluster)), client.UnsafeDisableDeepCopy); err != nil {
		return nil, nil, err
	}
	return &rc.Status.Capacity, list.Items, nil
}

// ConfigMapMetadata returns the form in which the hub watches ConfigMaps.
func ConfigMapMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
}

// Source implements engine.Reader. The result is valid for as long as ctx lasts.
func (r *Reader) Source(ctx context.Context, namespace string) revision.Source {
	return namespaced{r, ctx, namespace}
}

// namespaced implements revision.Source for one namespace.
type namespaced struct {
	*Reader
	ctx       context.Context
	namespace string
}

func (s namespaced) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: s.namespace, Name: name}
}

func (s namespaced) Ytsaurus(name string) (*v1alpha1.RemoteYtsaurus, error) {
	return cached.Get(s.ctx, s.cache, s.key(name), &v1alpha1.RemoteYtsaurus{})
}

func (s namespaced) Secret(name string) (*corev1.Secret, error) {
	return cached.Get(s.ctx, s.cache, s.key(name), &corev1.Secret{})
}

func (s namespaced) ConfigMap(name string) (*corev1.ConfigMap, error) {
	known, err := cached.Get(s.ctx, s.cache, s.key(name), ConfigMapMetadata())
	if known == nil {
		return nil, err
	}
	if m, ok := s.configMaps.Get(known.UID); ok && m.ResourceVersion == known.ResourceVersion {
		return m, nil
	}
	m := &corev1.ConfigMap{}
	if err := s.uncached.Get(s.ctx, s.key(name), m); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	m.ManagedFields, m.Annotations = nil, nil
	s.configMaps.Add(m.UID, m, memoryOf(m))
	return m, nil
}

// memoryOf estimates a ConfigMap's memory in bytes. A short entry takes several times its encoded size.
func memoryOf(m *corev1.ConfigMap) int {
	const perEntry = 96
	return m.Size() + perEntry*(len(m.Data)+len(m.BinaryData)+len(m.Labels)+len(m.OwnerReferences)+len(m.Finalizers))
}
