package discovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
)

// ErrNotServed means that the spoke has no such kind in that version.
var ErrNotServed = errors.New("the spoke doesn't serve that kind")

// Kinds discovers the kinds that a spoke serves, one group and version at a time. It is the appliers'
// RESTMapper, because the usual RESTMapper takes no context and fails on any broken API group.
type Kinds struct {
	// RESTMapper is empty. A client calls only RESTMapping.
	meta.RESTMapper
	conn *connection.Connection

	mu     sync.Mutex
	served map[schema.GroupVersionKind]cache.Kind
}

// NewKinds returns a Kinds that has discovered nothing yet.
func NewKinds(conn *connection.Connection) *Kinds {
	return &Kinds{RESTMapper: meta.NewDefaultRESTMapper(nil), conn: conn, served: map[schema.GroupVersionKind]cache.Kind{}}
}

func (k *Kinds) known(gvk schema.GroupVersionKind) (cache.Kind, bool) {
	// An applier uses these two whether or not a Bundle has such an object.
	if gvk == rbacv1.SchemeGroupVersion.WithKind("RoleBinding") {
		return cache.DynamicKind(gvk, "rolebindings", true), true
	}
	if gvk == corev1.SchemeGroupVersion.WithKind("Pod") {
		return cache.DynamicKind(gvk, "pods", true), true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	kind, ok := k.served[gvk]
	return kind, ok
}

// RESTMapping maps a kind that Find has found.
func (k *Kinds) RESTMapping(gk schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	for _, version := range versions {
		if kind, ok := k.known(gk.WithVersion(version)); ok {
			mapping := &meta.RESTMapping{GroupVersionKind: kind.GroupVersionKind, Resource: kind.GroupVersion().WithResource(kind.Resource), Scope: meta.RESTScopeNamespace}
			if kind.ClusterScoped {
				mapping.Scope = meta.RESTScopeRoot
			}
			return mapping, nil
		}
	}
	return nil, &meta.NoKindMatchError{GroupKind: gk, SearchedVersions: versions}
}

// Find returns a kind, or ErrNotServed.
func (k *Kinds) Find(ctx context.Context, gvk schema.GroupVersionKind) (cache.Kind, error) {
	if kind, ok := k.known(gvk); ok {
		return kind, nil
	}
	resources, err := listResources(ctx, k.conn, gvk.GroupVersion())
	if client.IgnoreNotFound(err) != nil {
		return cache.Kind{}, lookupError(pathOf(gvk.GroupVersion()), err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, r := range resources {
		if !strings.Contains(r.Name, "/") {
			found := gvk.GroupVersion().WithKind(r.Kind)
			k.served[found] = cache.DynamicKind(found, r.Name, r.Namespaced)
		}
	}
	if kind, ok := k.served[gvk]; ok {
		return kind, nil
	}
	return cache.Kind{}, ErrNotServed
}

// FindAnyVersion is Find for an object that was applied earlier, in a version that may since have been retired.
func (k *Kinds) FindAnyVersion(ctx context.Context, gvk schema.GroupVersionKind) (cache.Kind, error) {
	kind, err := k.Find(ctx, gvk)
	if !errors.Is(err, ErrNotServed) || gvk.Group == "" {
		return kind, err
	}
	versions, err := listVersions(ctx, k.conn, gvk.Group)
	if client.IgnoreNotFound(err) != nil {
		return cache.Kind{}, lookupError("/apis/"+gvk.Group, err)
	}
	for _, version := range versions {
		if kind, err := k.Find(ctx, gvk.GroupKind().WithVersion(version)); !errors.Is(err, ErrNotServed) {
			return kind, err
		}
	}
	return cache.Kind{}, ErrNotServed
}

func lookupError(path string, err error) error {
	return fmt.Errorf("asking the spoke what %s serves: %w", path, err)
}

// Forget makes the next Find ask again, since the kind's CRD may be gone.
func (k *Kinds) Forget(gk schema.GroupKind) {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.served, func(gvk schema.GroupVersionKind, _ cache.Kind) bool { return gvk.GroupKind() == gk })
}
