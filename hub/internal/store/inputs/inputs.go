// Package inputs reads the hub objects that a revision is made from, besides the workload itself.
package inputs

import (
	"context"

	lru "github.com/hashicorp/golang-lru/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
)

// Reader reads inputs. The hub caches only the metadata of ConfigMaps, since it needs the data of few.
type Reader struct {
	cache, uncached client.Reader
	configMaps      *lru.Cache[types.UID, *corev1.ConfigMap]
}

// NewReader reads through mgr.
func NewReader(mgr manager.Manager) *Reader {
	configMaps, err := lru.New[types.UID, *corev1.ConfigMap](512)
	utilruntime.Must(err)
	return &Reader{cache: mgr.GetCache(), uncached: mgr.GetAPIReader(), configMaps: configMaps}
}

// ConfigMapMetadata is the form in which the hub watches ConfigMaps.
func ConfigMapMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
}

// In returns the inputs of one namespace, for as long as ctx lasts.
func (r *Reader) In(ctx context.Context, namespace string) revision.Source {
	return namespaced{r, ctx, namespace}
}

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
	s.configMaps.Add(m.UID, m)
	return m, nil
}
