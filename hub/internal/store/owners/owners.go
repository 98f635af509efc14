// Package owners does what is the same for every object that owns Bundles, which is a workload or a
// ResourceBundleState. It reads the owner with its Bundles, handles its finalizer and its deletion,
// and writes its status.
package owners

import (
	"context"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/finalizers"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
)

const (
	// statusInterval is the least time between two status writes that only change counts or messages.
	statusInterval = time.Second
	// startingDelay is how long a new workload's rising count waits for the other clusters' reports. If they come, it is never written.
	startingDelay = 2 * time.Second
)

// Store reads and writes the owners of one kind.
type Store struct {
	kind     string
	client   client.Client
	uncached client.Reader
	clock    clock.PassiveClock
	bundles  *bundles.Store
	writes   *expectations.Tracker[client.ObjectKey]
	retries  *expectations.Retries[client.ObjectKey]
	// dependents is nil for a kind that has none. orphaning has the owners that NoteOrphaning has noted.
	dependents Dependents
	orphaning  *lru.Cache[types.UID, struct{}]
	// anyWrite records every status write, and readyFell only those that lowered the ready count.
	anyWrite, readyFell *statuswriter.Throttle
	starting            *statuswriter.Debounce
}

// NewStore returns the Store for one kind. dependents may be nil.
func NewStore(mgr manager.Manager, clk clock.PassiveClock, bundleStore *bundles.Store, kind string, dependents Dependents) *Store {
	orphaning, err := lru.New[types.UID, struct{}](maxOrphaning)
	utilruntime.Must(err)
	return &Store{
		kind: kind, client: mgr.GetClient(), uncached: mgr.GetAPIReader(), clock: clk, bundles: bundleStore,
		writes: expectations.NewTracker[client.ObjectKey](clk), retries: expectations.NewRetries[client.ObjectKey](clk),
		dependents: dependents, orphaning: orphaning,
		anyWrite: statuswriter.NewThrottle(clk, statusInterval), readyFell: statuswriter.NewThrottle(clk, statusInterval),
		starting: statuswriter.NewDebounce(clk, startingDelay),
	}
}

// Owner is an object and its Bundles, as one reconcile sees them.
type Owner struct {
	*bundles.View
	// object is nil if the owner doesn't exist.
	object client.Object
}

// Gone reports whether the owner doesn't exist. Some of its Bundles may remain.
func (o *Owner) Gone() bool { return o.object == nil }

// Deleting reports whether the owner exists and has a deletion timestamp.
func (o *Owner) Deleting() bool { return !o.Gone() && o.object.GetDeletionTimestamp() != nil }

// Observe reads an owner's Bundles, and the owner itself into obj. It returns
// expectations.ErrCacheStale until the cache shows the hub's own last writes to both.
func (s *Store) Observe(ctx context.Context, key client.ObjectKey, obj client.Object) (*Owner, error) {
	view, err := s.bundles.Observe(ctx, v1alpha1.WorkloadReference{Kind: s.kind, Namespace: key.Namespace, Name: key.Name})
	if err != nil {
		return nil, err
	}
	switch err := s.client.Get(ctx, key, obj); {
	case apierrors.IsNotFound(err):
		s.writes.Forget(key)
		s.retries.Forget(key)
		return &Owner{View: view}, nil
	case err != nil:
		return nil, err
	case s.writes.ShouldWait(key, obj):
		return nil, expectations.ErrCacheStale
	default:
		return &Owner{View: view, object: obj}, nil
	}
}

// ReconcileLifecycle cleans up after an owner that is gone or being deleted, and gives any other owner
// its finalizer. If done is true, the reconcile ends with err. Otherwise the owner still exists, and
// err says why it has no finalizer, or why its deletion can't advance. The caller must then write no Bundle.
func (s *Store) ReconcileLifecycle(ctx context.Context, owner *Owner) (done bool, err error) {
	switch {
	case owner.Gone():
		return true, s.sweep(ctx, owner.View)
	case owner.Deleting():
		return s.finalize(ctx, owner)
	case !finalizers.HasFinalizer(owner.object):
		// No Bundle may exist before the finalizer does.
		if err := finalizers.Add(ctx, s.client, owner.object, nil); err != nil {
			return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
		}
		s.writes.RecordWrite(client.ObjectKeyFromObject(owner.object), owner.object)
	}
	return false, nil
}

// Escalate takes the error, or nil, that a reconcile is about to report in the owner's status. If the result satisfies
// expectations.IsCacheStale, the reconcile should end with no report. That can't go on for long.
func (s *Store) Escalate(owner *Owner, err error) error {
	return s.retries.Escalate(client.ObjectKeyFromObject(owner.object), err)
}

// StatusUpdate is a status that differs from the stored one.
type StatusUpdate struct {
	// Status is encoded as JSON, and replaces the whole status.
	Status any
	// Urgent exempts the write from throttling.
	Urgent bool
	// ReadyFell is true if the count of ready replicas is lower than before.
	ReadyFell bool
	// Starting is true if the write may wait for startingDelay.
	Starting bool
}

// WriteStatus writes the status, unless the last write was too recent. Then it returns how long to wait.
func (s *Store) WriteStatus(ctx context.Context, owner *Owner, update StatusUpdate) (written bool, wait time.Duration, err error) {
	uid, throttle := owner.object.GetUID(), s.anyWrite
	if update.ReadyFell {
		// The first fall is written at once. Further falls are throttled, since there may be one for each cluster.
		throttle = s.readyFell
	}
	if wait = throttle.Delay(uid); update.Starting {
		wait = max(wait, s.starting.Delay(uid))
	}
	if wait > 0 && !update.Urgent {
		return false, wait, nil
	}
	if err := statuswriter.Replace(ctx, s.client, owner.object, update.Status); err != nil {
		return false, 0, client.IgnoreNotFound(err)
	}
	s.anyWrite.RecordWrite(uid)
	s.starting.RecordWrite(uid)
	if update.ReadyFell {
		s.readyFell.RecordWrite(uid)
	}
	s.writes.RecordWrite(client.ObjectKeyFromObject(owner.object), owner.object)
	return true, 0, nil
}
