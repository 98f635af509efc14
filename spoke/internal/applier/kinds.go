package applier

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

// ErrNotServed means that the spoke has no such kind in that version.
var ErrNotServed = errors.New("the spoke doesn't serve that kind")

// Kinds learns which kinds a spoke serves, one group and version at a time. It is the appliers'
// RESTMapper, since the usual one takes no context and fails on any broken API group.
type Kinds struct {
	// RESTMapper is empty. A client calls only RESTMapping.
	meta.RESTMapper
	get func(ctx context.Context, path string) ([]byte, error)

	mu     sync.Mutex
	served map[schema.GroupVersionKind]cache.Kind
}

func newKinds(get func(context.Context, string) ([]byte, error)) *Kinds {
	return &Kinds{RESTMapper: meta.NewDefaultRESTMapper(nil), get: get, served: map[schema.GroupVersionKind]cache.Kind{}}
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
	path := "/apis/" + gvk.GroupVersion().String()
	if gvk.Group == "" {
		path = "/api/" + gvk.Version
	}
	var list metav1.APIResourceList
	if err := k.discover(ctx, path, &list); err != nil {
		return cache.Kind{}, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, r := range list.APIResources {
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
	var group metav1.APIGroup
	if err := k.discover(ctx, "/apis/"+gvk.Group, &group); err != nil {
		return cache.Kind{}, err
	}
	for _, version := range group.Versions {
		if kind, err := k.Find(ctx, gvk.GroupKind().WithVersion(version.Version)); !errors.Is(err, ErrNotServed) {
			return kind, err
		}
	}
	return cache.Kind{}, ErrNotServed
}

// discover leaves into empty if there is no such path.
func (k *Kinds) discover(ctx context.Context, path string, into any) error {
	body, err := k.get(ctx, path)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("asking the spoke what %s serves: %w", path, err)
	}
	return json.Unmarshal(body, into)
}

// forget makes the next Find ask again, since the kind's CRD may be gone.
func (k *Kinds) forget(gk schema.GroupKind) {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.served, func(gvk schema.GroupVersionKind, _ cache.Kind) bool { return gvk.GroupKind() == gk })
}
