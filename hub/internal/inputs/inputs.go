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
	"github.com/flotilla-fleet/flotilla/internal/revision"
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
	return namespaced{r, func(from client.Reader, name string, into client.Object) (bool, error) {
		err := from.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, into, client.UnsafeDisableDeepCopy)
		return err == nil, client.IgnoreNotFound(err)
	}}
}

type namespaced struct {
	*Reader
	get func(from client.Reader, name string, into client.Object) (found bool, err error)
}

func (s namespaced) Ytsaurus(name string) (*v1alpha1.RemoteYtsaurus, error) {
	return cached(s, name, &v1alpha1.RemoteYtsaurus{})
}

func (s namespaced) Secret(name string) (*corev1.Secret, error) {
	return cached(s, name, &corev1.Secret{})
}

func (s namespaced) ConfigMap(name string) (*corev1.ConfigMap, error) {
	known, err := cached(s, name, ConfigMapMetadata())
	if known == nil {
		return nil, err
	}
	if m, ok := s.configMaps.Get(known.UID); ok && m.ResourceVersion == known.ResourceVersion {
		return m, nil
	}
	m := &corev1.ConfigMap{}
	if found, err := s.get(s.uncached, name, m); !found {
		return nil, err
	}
	m.ManagedFields, m.Annotations = nil, nil
	s.configMaps.Add(m.UID, m)
	return m, nil
}

func cached[T client.Object](s namespaced, name string, into T) (T, error) {
	if found, err := s.get(s.cache, name, into); !found {
		var none T
		return none, err
	}
	return into, nil
}
