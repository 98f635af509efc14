package push

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"regexp"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/spoke/embedded"
)

// statusReporter writes one cluster's status.pushError and status.pushReason.
type statusReporter struct {
	client  client.Client
	cluster string

	mu sync.Mutex
	// cause identifies the error that the status shows.
	cause string
}

// report writes the status once for each cause, even if the details differ between retries. A nil failure clears it.
func (r *statusReporter) report(ctx context.Context, failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	reason, cause, message := explain(failure)
	if cause == r.cause && (failure != nil || !statusHasError(ctx, r.client, r.cluster)) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, process.CallTimeout)
	defer cancel()
	if err := setError(ctx, r.client, r.cluster, reason, message); err != nil {
		log.FromContext(ctx).Error(err, "Can't report on the connection to the spoke")
		return
	}
	r.cause = cause
}

var digits = regexp.MustCompile(`[0-9]+`)

// explain returns the reason and message for an error, and a cause that stays the same while only details differ.
func explain(err error) (reason, cause, message string) {
	network, isNetwork := errors.AsType[net.Error](err)
	switch {
	case err == nil:
		return "", "", ""
	case apierrors.IsUnauthorized(err):
		reason, cause = v1alpha1.PushUnauthorized, "The spoke refuses the hub's credentials, which have expired or were revoked. Run kubectl flotilla join --push again"
	case apierrors.IsForbidden(err):
		reason, cause = v1alpha1.PushForbidden, "The hub's account on the spoke lacks a right. Run kubectl flotilla join --push again"
	case apierrors.IsNotFound(err):
		reason, cause = v1alpha1.PushMissingCRD, "The spoke lacks Flotilla's CRD. Run kubectl flotilla join --push again"
	case apierrors.IsTooManyRequests(err):
		reason, cause = v1alpha1.PushTimeout, "The spoke's API server is too busy"
	case errors.Is(err, context.DeadlineExceeded), isNetwork && network.Timeout():
		reason, cause = v1alpha1.PushTimeout, "The spoke's API server doesn't answer"
	case isNetwork:
		reason, cause = v1alpha1.PushUnreachable, "The hub can't connect to the spoke's API server"
	default:
		if reason = v1alpha1.PushFailed; errors.Is(err, embedded.ErrLeaseHeld) {
			reason = v1alpha1.PushLeaseHeld
		}
		return reason, digits.ReplaceAllString(err.Error(), ""), text.Line("The hub can't serve the spoke: "+err.Error(), v1alpha1.MaxMessageLength)
	}
	return reason, cause, text.Line(cause+": "+err.Error(), v1alpha1.MaxMessageLength)
}

// setError clears both fields if reason is empty.
func setError(ctx context.Context, c client.Client, cluster, reason, message string) error {
	fields := map[string]*string{"pushReason": nil, "pushError": nil}
	if reason != "" {
		fields["pushReason"], fields["pushError"] = &reason, &message
	}
	patch, err := json.Marshal(map[string]map[string]*string{"status": fields})
	if err != nil {
		return err
	}
	rc := &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{Name: cluster}}
	return client.IgnoreNotFound(c.Status().Patch(ctx, rc, client.RawPatch(types.MergePatchType, patch)))
}

// statusHasError is true if the cached status has an error.
func statusHasError(ctx context.Context, c client.Reader, cluster string) bool {
	var rc v1alpha1.RemoteCluster
	return c.Get(ctx, client.ObjectKey{Name: cluster}, &rc, client.UnsafeDisableDeepCopy) == nil && rc.Status.PushError != ""
}
