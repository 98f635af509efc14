// Package engine decides what each cluster should run of a workload, in three steps:
//
//  1. Engine.Gather reads the workload's inputs into a Snapshot, and builds the current revision.
//  2. Snapshot.Decide plans the shares, and renders them into the desired Bundles.
//  3. Decide then reserves the capacity that the plan counted on, so that no other plan counts on it too.
//
// The package has no client, and reads only through a Reader. The hub and "kubectl flotilla plan" each
// supply a Reader, so the hub acts on the same decision that the command shows.
package engine

import (
	lru "github.com/hashicorp/golang-lru/v2"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
)

// Engine holds what the decisions for all workloads share. It is safe for concurrent use.
type Engine struct {
	reservations capacity.Reservations

	// The caches only save time: losing an entry changes no decision.
	decoded    *lru.Cache[types.UID, *revision.Content]
	rendered   *lru.Cache[renderKey, v1alpha1.Rendered]
	privileges *lru.Cache[renderKey, string]
	pods       *lru.Cache[podKey, capacity.Pod]
}

// New returns an Engine with empty caches and no reservations.
func New() *Engine {
	return &Engine{
		decoded:    newCache[types.UID, *revision.Content](1024),
		rendered:   newCache[renderKey, v1alpha1.Rendered](1024),
		privileges: newCache[renderKey, string](16384),
		pods:       newCache[podKey, capacity.Pod](4096),
	}
}

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, err := lru.New[K, V](size)
	utilruntime.Must(err)
	return cache
}
