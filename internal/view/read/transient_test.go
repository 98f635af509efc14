package read

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/url"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestTransientErrors(t *testing.T) {
	runners := schema.GroupResource{Resource: "runners"}
	for err, want := range map[error]bool{
		&url.Error{Err: syscall.ECONNREFUSED}:                           true,
		fmt.Errorf("reading the body: %w", io.ErrUnexpectedEOF):         true,
		context.DeadlineExceeded:                                        true,
		apierrors.NewServiceUnavailable("starting"):                     true,
		apierrors.NewTooManyRequests("busy", 1):                         true,
		apierrors.NewResourceExpired("too old"):                         true,
		apierrors.NewForbidden(runners, "", errors.New("no")):           false,
		apierrors.NewNotFound(runners, ""):                              false,
		apierrors.NewUnauthorized("expired"):                            false,
		apierrors.NewBadRequest("selector"):                             false,
		&url.Error{Err: &tls.CertificateVerificationError{Err: io.EOF}}: false,
	} {
		if got := markTransient(err); IsTransient(got) != want || !errors.Is(got, err) {
			t.Errorf("%v: IsTransient is %t, want %t, and the cause kept", err, IsTransient(got), want)
		}
	}
}
