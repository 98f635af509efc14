package read

import (
	"crypto/tls"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

type outageError struct{ error }

func (e outageError) Unwrap() error { return e.error }

// IsTransient reports whether an error is the link's or the API server's own, so that a wait may
// outlast it. Any other is an answer, and asking again would bring the same one.
func IsTransient(err error) bool {
	_, ok := errors.AsType[outageError](err)
	return ok
}

// judged marks the error of a request, if it is an outage.
func judged(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return err
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		switch code := status.ErrStatus.Code; code {
		// Gone is a list whose next page has expired.
		case http.StatusRequestTimeout, http.StatusGone, http.StatusTooManyRequests:
		default:
			if code < http.StatusInternalServerError {
				return err
			}
		}
	}
	return outageError{err}
}
