// Package finalizers adds and removes the hub's finalizer on users' objects.
package finalizers

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// HasFinalizer reports whether obj carries Flotilla's finalizer.
func HasFinalizer(obj client.Object) bool {
	return slices.Contains(obj.GetFinalizers(), v1alpha1.Finalizer)
}

// Add adds Flotilla's finalizer, and any labels, if obj hasn't changed since it was read.
func Add(ctx context.Context, c client.Client, obj client.Object, labels map[string]string) error {
	finalizers := obj.GetFinalizers()
	if !HasFinalizer(obj) {
		finalizers = append(slices.Clone(finalizers), v1alpha1.Finalizer)
	}
	return patchMetadata(ctx, c, obj, metadata{Finalizers: finalizers, Labels: labels})
}

// Remove removes Flotilla's finalizer, if obj hasn't changed since it was read.
func Remove(ctx context.Context, c client.Client, obj client.Object) error {
	if !HasFinalizer(obj) {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), func(f string) bool { return f == v1alpha1.Finalizer })
	return client.IgnoreNotFound(patchMetadata(ctx, c, obj, metadata{Finalizers: others}))
}

type metadata struct {
	ResourceVersion string            `json:"resourceVersion"`
	Finalizers      []string          `json:"finalizers"`
	Labels          map[string]string `json:"labels,omitempty"`
}

func patchMetadata(ctx context.Context, c client.Client, obj client.Object, m metadata) error {
	m.ResourceVersion = obj.GetResourceVersion()
	body, err := json.Marshal(map[string]metadata{"metadata": m})
	if err != nil {
		return err
	}
	if err := c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, body)); err != nil {
		return fmt.Errorf("patching finalizers: %w", err)
	}
	return nil
}
