// Package problems turns the errors of API calls and watches into the Problems of a Bundle's status.
package problems

import (
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

// Reason returns the Problem reason for an error.
func Reason(err error) string {
	switch {
	case LacksRight(err):
		return v1alpha1.ProblemForbidden
	case cache.IsWatchError(err):
		return v1alpha1.ProblemWatchFailed
	default:
		return v1alpha1.ProblemApplyFailed
	}
}

// FromError returns the Problem for an error. detail describes the error, and is safe to show to users.
// watchImpact says what the agent can't do if the cause is a broken watch.
func FromError(err error, detail, watchImpact string) v1alpha1.Problem {
	problem := v1alpha1.Problem{Reason: Reason(err), Count: 1, Message: detail}
	switch problem.Reason {
	case v1alpha1.ProblemForbidden:
		problem.Message = "The agent lacks a right, which kubectl flotilla join restores: " + detail
	case v1alpha1.ProblemWatchFailed:
		problem.Message = watchImpact + ": " + err.Error()
	}
	return problem
}

// LacksRight reports whether err comes from RBAC. Admission and quotas answer Forbidden too.
func LacksRight(err error) bool {
	return apierrors.IsForbidden(err) &&
		(strings.Contains(err.Error(), `" cannot `) || strings.Contains(err.Error(), "attempting to grant RBAC permissions"))
}
