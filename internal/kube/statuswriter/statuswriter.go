// Package statuswriter writes a status that has one writer, and spaces out writes that only change counts.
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
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Replace sets obj's whole status at the API server, and of obj itself only the resource version. An edit of
// the spec is no conflict, since the status says which generation it describes;
// an object recreated under the same name is.
func Replace[S any](ctx context.Context, c client.Client, obj client.Object, status S) error {
	value, err := json.Marshal(status)
	if err != nil {
		return err
	}
	body := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},{"op":"add","path":"/status","value":%s}]`, obj.GetUID(), value)
	// Asking for only the metadata spares decoding the whole object.
	answer := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName()}}
	kind, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	answer.SetGroupVersionKind(kind)
	if err := c.Status().Patch(ctx, answer, client.RawPatch(types.JSONPatchType, body)); err != nil {
		return fmt.Errorf("writing status: %w", err)
	}
	obj.SetResourceVersion(answer.ResourceVersion)
	return nil
}

// IsStaleWrite reports whether a write failed only because it was made from an old view. The event
// that renews the view brings the next try, so that is no error.
func IsStaleWrite(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// Throttle spaces out writes, for each object.
type Throttle struct {
	gap  time.Duration
	last *lru.Cache[types.UID, time.Time]
}

// NewThrottle allows a write to each object every gap.
func NewThrottle(gap time.Duration) *Throttle {
	last, err := lru.New[types.UID, time.Time](4096)
	utilruntime.Must(err)
	return &Throttle{gap: gap, last: last}
}

// Delay returns how long a write that isn't urgent should wait.
func (p *Throttle) Delay(uid types.UID) time.Duration {
	last, ok := p.last.Get(uid)
	if !ok {
		return 0
	}
	return max(0, p.gap-time.Since(last))
}

// RecordWrite starts the gap.
func (p *Throttle) RecordWrite(uid types.UID) {
	p.last.Add(uid, time.Now())
}
