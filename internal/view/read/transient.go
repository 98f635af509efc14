package read

import (
	"crypto/tls"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// IsTransient reports whether an error comes from the connection or from an unavailable API server, so that a
// retry may succeed. A retry after any other error would fail in the same way.
func IsTransient(err error) bool {
	_, ok := errors.AsType[transientError](err)
	return ok
}

// markTransient wraps a request's error if a retry may succeed.
func markTransient(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return err
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		switch code := status.ErrStatus.Code; code {
		// Gone means that a list's continue token has expired.
		case http.StatusRequestTimeout, http.StatusGone, http.StatusTooManyRequests:
		default:
			if code < http.StatusInternalServerError {
				return err
			}
		}
	}
	return transientError{err}
}
