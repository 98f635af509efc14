package install

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

func (c cluster) bundles(name string) dynamic.ResourceInterface {
	return c.dynamic.Resource(v1alpha1.GroupVersion.WithResource("bundles")).Namespace(names.ClusterNamespace(name))
}

// bundlesOf lists one cluster's Bundles.
func (c cluster) bundlesOf(ctx context.Context, name string) ([]v1alpha1.Bundle, error) {
	list, err := c.bundles(name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	typed, err := decode[v1alpha1.BundleList](list)
	return typed.Items, err
}
