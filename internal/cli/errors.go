package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
)

const (
	exitOK     = 0
	exitFailed = 1
	exitUsage  = 2
	// exitNotReady means that the command worked, but what it shows or waits for isn't ready.
	exitNotReady = 3
	// exitInterrupted is what shells report for SIGINT.
	exitInterrupted = 130
)

type exitError struct {
	code int
	error
}

func usageErrorf(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	if _, ok := errors.AsType[install.NotReadyError](err); ok {
		return exitNotReady
	}
	return exitFailed
}

func (a *app) printError(err error) {
	s := screen.Of(a.ErrOut)
	for _, line := range errorLines(err) {
		_, _ = fmt.Fprint(a.ErrOut, s.Render(s.Fold(line)))
	}
}

func errorLines(err error) []screen.Line {
	var lines []screen.Line
	for line := range strings.Lines(strings.TrimSpace(err.Error() + "\n" + hintFor(err))) {
		lines = append(lines, screen.Plain.Text(line))
	}
	if len(lines) > 0 {
		lines[0] = screen.Join(" ", screen.Bad.Text("error:"), lines[0])
	}
	return lines
}

// hintFor suggests a fix for errors from client-go and the network, whose messages suggest none.
func hintFor(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unreachable := errors.AsType[*url.Error](err)
	switch {
	case untrusted:
		return "The CA in your kubeconfig doesn't verify that server. Get a new kubeconfig for the cluster."
	case unreachable || errors.Is(err, context.DeadlineExceeded):
		return `Check that the cluster is up, and that it is the one you mean: "kubectl config get-contexts".`
	case apierrors.IsUnauthorized(err):
		return "The cluster doesn't accept your credentials. Log in again, or get a new kubeconfig."
	case apierrors.IsForbidden(err):
		return "Ask the cluster's administrator for that right, or choose a context that has it."
	default:
		return ""
	}
}
