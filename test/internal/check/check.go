// Package check has the assertions and waits that the tests of a fleet share. An assertion returns an
// error, so that the same call serves in T.Must and in T.Eventually.
package check

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/util/wait"
)

// longestPollInterval is well below a heartbeat period, so that a test that counts heartbeats sees each.
const longestPollInterval = 500 * time.Millisecond

// T adds Must and Eventually to a test.
type T struct {
	*testing.T
	// PollInterval is the shortest time between two checks of a condition.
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

// Eventually waits until condition returns nil. It checks less often as the wait grows longer, since
// polling is a large part of what the API servers have to do. It works in a clean-up too.
func (t *T) Eventually(what string, condition func() error) {
	t.Helper()
	t.poll(what, max(t.PollInterval, longestPollInterval), condition)
}

// RepeatUntil is Eventually at a steady pace, for an attempt that also changes something.
func (t *T) RepeatUntil(what string, attempt func() error) {
	t.Helper()
	t.poll(what, t.PollInterval, attempt)
}

func (t *T) poll(what string, longest time.Duration, condition func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), t.Timeout)
	defer cancel()
	delays := wait.Backoff{Duration: t.PollInterval, Factor: 1.2, Cap: longest, Steps: math.MaxInt32}.DelayFunc()
	var last error
	err := delays.Until(ctx, true, true, func(context.Context) (bool, error) {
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

// Slow puts a test in the second tier, which -short and so "make test" leave out.
func Slow(t *testing.T) {
	t.Helper()
	if !strings.HasPrefix(t.Name(), "TestSlow") {
		t.Fatal(`"make test-slow" would never run this test: start its name with TestSlow`)
	}
	if testing.Short() {
		t.Skip("It is in the slow tier: make test-slow")
	}
}
