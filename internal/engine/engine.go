// Package engine decides what each cluster should run of a workload, in three steps:
//
//  1. Engine.Gather reads the workload's inputs into a Snapshot, and builds the current revision.
//  2. Snapshot.Decide plans the shares, and renders them into the desired Bundles.
//  3. Decide then reserves the capacity and the quota that the plan counted on, so that no other plan counts on them too.
//
// The package has no client, and reads only through a Reader. The hub and "kubectl flotilla plan" each
// supply a Reader, so the hub acts on the same decision that the command shows.
package engine

import (
	"crypto/sha256"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/quota"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
	"github.com/flotilla-fleet/flotilla/internal/sizedcache"
)

// Engine holds what the decisions for all workloads share. It is safe for concurrent use.
type Engine struct {
	// SidecarImage is the hub's own image, which exec nodes' sidecars run by default. It changes no
	// decision, so a caller that writes no Bundle may leave it empty. Set it before the first use.
	SidecarImage string
	// OnQuotaChange, unless nil, is called when a namespace's charges have changed. Set it before the first use.
	OnQuotaChange func(namespace string)

	reservations capacity.Reservations
	ledger       quota.Ledger

	// The caches only save time: losing an entry changes no decision.
	decoded    *sizedcache.Cache[types.UID, *revision.Content]
	rendered   *sizedcache.Cache[renderKey, v1alpha1.Rendered]
	privileges *sizedcache.Cache[[sha256.Size]byte, string]
	pods       *sizedcache.Cache[podKey, capacity.Pod]
	costs      *sizedcache.Cache[costKey, quota.Cost]
	selectors  *sizedcache.Cache[podKey, []capacity.NodeSelector]
}

// New returns an Engine with empty caches and no reservations.
func New() *Engine {
	return &Engine{
		decoded:    sizedcache.New[types.UID, *revision.Content](16 << 20),
		rendered:   sizedcache.New[renderKey, v1alpha1.Rendered](16 << 20).WithMaxEntries(2048),
		privileges: sizedcache.New[[sha256.Size]byte, string](4 << 20),
		pods:       sizedcache.New[podKey, capacity.Pod](4 << 20),
		costs:      sizedcache.New[costKey, quota.Cost](4 << 20),
		selectors:  sizedcache.New[podKey, []capacity.NodeSelector](4 << 20),
	}
}
