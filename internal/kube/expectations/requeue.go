package expectations

import (
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
)

// ErrCacheStale means that a reconcile must wait for its cache to catch up.
var ErrCacheStale = errors.New("the cache is behind")

// IsCacheStale reports whether err is ErrCacheStale, or a write that failed because the cache was stale.
func IsCacheStale(err error) bool {
	return errors.Is(err, ErrCacheStale) || statuswriter.IsStaleWrite(err)
}

// RequeueIfCacheStale replaces such an error with a delayed requeue. Normally a watch event triggers the
// next reconcile sooner, and the requeue only matters if that event never comes.
func RequeueIfCacheStale(res reconcile.Result, err error) (reconcile.Result, error) {
	if IsCacheStale(err) {
		return reconcile.Result{RequeueAfter: CacheSyncTimeout}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return res, nil
}
