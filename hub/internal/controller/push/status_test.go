package push

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/embedded"
)

func TestEachCauseHasItsReason(t *testing.T) {
	for want, err := range map[string]error{
		v1alpha1.PushLeaseHeld:    embedded.ErrLeaseHeld,
		v1alpha1.PushUnreachable:  &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED},
		v1alpha1.PushTimeout:      context.DeadlineExceeded,
		v1alpha1.PushUnauthorized: apierrors.NewUnauthorized("expired"),
		v1alpha1.PushForbidden:    apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role")),
		v1alpha1.PushMissingCRD:   apierrors.NewNotFound(schema.GroupResource{}, ""),
		v1alpha1.PushFailed:       errors.New("there is no Secret"),
	} {
		if reason, _, message := explain(fmt.Errorf("connecting: %w", err)); reason != want || !strings.Contains(message, err.Error()) {
			t.Errorf("%v: reason %q with message %q, want %s", err, reason, message, want)
		}
	}
}
