// Package check has the assertions and waits that the tests of a fleet share. An assertion returns an
// error, so that the same call serves in T.Must and in T.Eventually.
package check

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/util/wait"
)

// T adds Must and Eventually to a test.
type T struct {
	*testing.T
	// PollInterval is the time between two checks of Eventually.
	PollInterval time.Duration
	// Timeout only bounds a failure. No test depends on how long anything takes.
	Timeout time.Duration
}

// Must ends the test if there is an error.
func (t *T) Must(errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until condition returns nil. It works in a clean-up too.
func (t *T) Eventually(what string, condition func() error) {
	t.Helper()
	var last error
	err := wait.PollUntilContextTimeout(context.WithoutCancel(t.Context()), t.PollInterval, t.Timeout, true, func(context.Context) (bool, error) {
		last = condition()
		return last == nil, nil
	})
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, last)
	}
}

// Equal is nil if got equals want. An empty map or slice equals nil.
func Equal[V any](got, want V) error {
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		return fmt.Errorf("(-want +got)\n%s", diff)
	}
	return nil
}

// Contains is nil if text has every part.
func Contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("no %q in:\n%s", part, text)
		}
	}
	return nil
}

// ContainsWords is Contains, ignoring how text is wrapped and aligned.
func ContainsWords(text string, parts ...string) error {
	return Contains(strings.Join(strings.Fields(text), " "), parts...)
}
