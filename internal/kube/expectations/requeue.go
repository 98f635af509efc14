package expectations

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
)

// A stale cache explains a failure until it has lasted for maxStaleTime and for more than maxStaleTries.
// Time alone proves nothing, because two tries may be far apart in a long queue.
const (
	maxStaleTime  = 3 * CacheSyncTimeout
	maxStaleTries = 3
)

// ErrCacheStale means that a reconcile must wait for its cache to catch up.
var ErrCacheStale = errors.New("the cache is behind")

// IsCacheStale reports whether err is ErrCacheStale, or a write that a stale cache would explain.
// Such an error may have a lasting cause too, so pass it through Retries before ignoring it.
func IsCacheStale(err error) bool {
	return errors.Is(err, ErrCacheStale) || statuswriter.IsStaleWrite(err)
}

// Retries limits how long one step of a reconcile may blame its failures on a stale cache.
type Retries[K comparable] struct {
	clock clock.PassiveClock

	mu sync.Mutex
	// streaks has only the keys whose last try failed that way.
	streaks map[K]streak
}

type streak struct {
	since time.Time
	tries int
}

// NewRetries returns a Retries that measures time on clk.
func NewRetries[K comparable](clk clock.PassiveClock) *Retries[K] {
	return &Retries[K]{clock: clk, streaks: map[K]streak{}}
}

// Escalate takes the result of each try, also a nil one, and returns it. Once too many in a row have satisfied
// IsCacheStale, it returns an ordinary error with the same text, which the caller reports like any other.
func (r *Retries[K]) Escalate(key K, err error) error {
	if !IsCacheStale(err) {
		r.Forget(key)
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s, ok := r.streaks[key]
	if !ok {
		s.since = r.clock.Now()
	}
	s.tries++
	r.streaks[key] = s
	if s.tries <= maxStaleTries || r.clock.Since(s.since) < maxStaleTime {
		return err
	}
	return fmt.Errorf("%s (retries haven't helped)", err.Error())
}

// Forget ends a key's streak of failures.
func (r *Retries[K]) Forget(key K) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.streaks, key)
}

// RequeueIfCacheStale is Escalate for a whole reconcile. It replaces an error that a stale cache still explains with
// a delayed requeue. Normally a watch event triggers the next reconcile sooner.
func (r *Retries[K]) RequeueIfCacheStale(key K, res reconcile.Result, err error) (reconcile.Result, error) {
	switch err = r.Escalate(key, err); {
	case IsCacheStale(err):
		return reconcile.Result{RequeueAfter: CacheSyncTimeout}, nil
	case err != nil:
		return reconcile.Result{}, err
	default:
		return res, nil
	}
}
