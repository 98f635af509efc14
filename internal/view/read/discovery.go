package read

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// Serves reports whether the hub serves a kind.
func (h *Hub) Serves(ctx context.Context, kind schema.GroupVersionKind) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	resource, err := ServedResource(ctx, h.discovery, kind)
	return resource != nil, err
}

// ServedResource is nil if the cluster doesn't serve the kind. Unlike the discovery client's own methods, it obeys ctx.
func ServedResource(ctx context.Context, client discovery.DiscoveryInterface, kind schema.GroupVersionKind) (*metav1.APIResource, error) {
	prefix := "/apis"
	if kind.Group == "" {
		prefix = "/api"
	}
	var served metav1.APIResourceList
	err := client.RESTClient().Get().AbsPath(prefix, kind.GroupVersion().String()).Do(ctx).Into(&served)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	for i := range served.APIResources {
		if resource := &served.APIResources[i]; resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
			return resource, nil
		}
	}
	return nil, err
}
