// Package statuswriter writes a status that has a single writer, and limits how often it is written.
package statuswriter

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Replace sets obj's whole status at the API server. In obj itself it updates only the resource version.
// An edit of the spec is no conflict, because the status says which generation it describes. The write
// does fail if the object was recreated under the same name.
func Replace[S any](ctx context.Context, c client.Client, obj client.Object, status S) error {
	value, err := json.Marshal(status)
	if err != nil {
		return err
	}
	body := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},{"op":"add","path":"/status","value":%s}]`, obj.GetUID(), value)
	// Asking for only the metadata avoids decoding the whole object.
	response := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName()}}
	kind, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	response.SetGroupVersionKind(kind)
	if err := c.Status().Patch(ctx, response, client.RawPatch(types.JSONPatchType, body)); err != nil {
		return fmt.Errorf("writing status: %w", err)
	}
	obj.SetResourceVersion(response.ResourceVersion)
	return nil
}

// IsStaleWrite reports whether a write failed as one that is based on a stale cache does. The watch event that
// updates the cache then triggers another reconcile. The caller must still report such an error if it lasts.
func IsStaleWrite(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// maxObjects is how many objects a Throttle or a Debounce remembers.
const maxObjects = 4096

// Throttle limits how often each object is written.
type Throttle struct {
	clock     clock.PassiveClock
	interval  time.Duration
	lastWrite *lru.Cache[types.UID, time.Time]
}

// NewThrottle allows one write to each object in every interval.
func NewThrottle(clk clock.PassiveClock, interval time.Duration) *Throttle {
	lastWrite, err := lru.New[types.UID, time.Time](maxObjects)
	utilruntime.Must(err)
	return &Throttle{clock: clk, interval: interval, lastWrite: lastWrite}
}

// Delay returns how long a write that isn't urgent should wait.
func (t *Throttle) Delay(uid types.UID) time.Duration {
	last, ok := t.lastWrite.Get(uid)
	if !ok {
		return 0
	}
	return max(0, t.interval-t.clock.Since(last))
}

// RecordWrite starts a new interval for the object.
func (t *Throttle) RecordWrite(uid types.UID) {
	t.lastWrite.Add(uid, t.clock.Now())
}

// Debounce makes a change wait for further changes.
type Debounce struct{ waiting *Throttle }

// NewDebounce holds each object's first unwritten change for delay.
func NewDebounce(clk clock.PassiveClock, delay time.Duration) *Debounce {
	return &Debounce{NewThrottle(clk, delay)}
}

// Delay notes an unwritten change, and returns how long its write should still wait.
func (d *Debounce) Delay(uid types.UID) time.Duration {
	if !d.waiting.lastWrite.Contains(uid) {
		if d.waiting.lastWrite.Len() >= maxObjects {
			// So many objects wait that some are forgotten. Those must not wait again and again.
			d.waiting.lastWrite.RemoveOldest()
			return 0
		}
		d.waiting.RecordWrite(uid)
	}
	return d.waiting.Delay(uid)
}

// RecordWrite ends the object's wait.
func (d *Debounce) RecordWrite(uid types.UID) { d.waiting.lastWrite.Remove(uid) }
