// Package workloads reads workloads from the hub's cache, and finds them by the inputs that they refer to.
package workloads

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
)

// InputKind is a kind of object that a workload can refer to by name.
type InputKind string

// The kinds of input that the index covers.
const (
	ConfigMap      InputKind = "ConfigMap"
	RemoteYtsaurus InputKind = "RemoteYtsaurus"
	Placement      InputKind = "Placement"
)

// byInput indexes workloads by the objects that they refer to.
const byInput = "input"

func (k InputKind) indexKey(name string) string { return string(k) + "/" + name }

// NewObject returns the form in which the hub watches a kind. It is unstructured, because one object
// that doesn't decode would stall a typed informer forever. See Pack for what the cache holds.
func NewObject(kind kinds.Kind) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kind.GVK())
	return u
}

// List lists the workloads of a kind. They are shared with the cache, and must not be changed.
func List(ctx context.Context, cache client.Reader, kind kinds.Kind, opts ...client.ListOption) ([]unstructured.Unstructured, error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind.Name + "List"))
	err := cache.List(ctx, &list, append(opts, client.UnsafeDisableDeepCopy)...)
	return list.Items, err
}

// ReferringTo selects the workloads that refer to an input. For a Placement, an empty key selects
// all workloads that refer to any Placement.
func ReferringTo(kind InputKind, input client.ObjectKey) client.ListOption {
	opts := &client.ListOptions{Namespace: input.Namespace}
	client.MatchingFields{byInput: kind.indexKey(input.Name)}.ApplyToList(opts)
	return opts
}

// AddIndexes adds the index that ReferringTo needs, for every kind.
func AddIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	for _, kind := range kinds.All() {
		if err := indexer.IndexField(ctx, NewObject(kind), byInput, func(obj client.Object) []string { return indexKeys(kind, obj) }); err != nil {
			return err
		}
	}
	return nil
}

func indexKeys(kind kinds.Kind, obj client.Object) []string {
	u, ok := obj.(*unstructured.Unstructured)
	if !ok {
		return nil
	}
	if spec, _ := u.Object["spec"].(string); !kind.ReadsInputs() && !strings.Contains(spec, `"ocmPlacement"`) {
		// This runs twice for each event, and most workloads refer to nothing.
		return nil
	}
	// After an error, the fields that did decode still name their inputs.
	w, _ := Decode(kind, u)
	var keys []string
	if p := w.FleetSpec().Placement; p != nil && p.OCMPlacement != "" {
		keys = append(keys, Placement.indexKey(p.OCMPlacement), Placement.indexKey(""))
	}
	needs := kind.InputNames(w)
	for _, name := range needs.Ytsaurus {
		keys = append(keys, RemoteYtsaurus.indexKey(name))
	}
	for _, name := range needs.ConfigMaps {
		keys = append(keys, ConfigMap.indexKey(name))
	}
	return keys
}
