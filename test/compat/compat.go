// Package compat finds the changes that would break a user of an earlier release: changes to a Go package,
// a CRD, a command or flag, or a metric. Its tests compare the checkout with each of binaries.Releases.
// Metrics need running programs, so test/upgrade compares those.
package compat

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Area is one of the interfaces that must stay compatible.
type Area string

// The areas that this package compares.
const (
	AreaGo      Area = "Go API"
	AreaCRDs    Area = "CRDs"
	AreaFlags   Area = "commands and flags"
	AreaMetrics Area = "metrics"
)

// Check returns an error that lists each incompatible change without an exception, and each exception
// without a change.
func Check(release string, area Area, changes []string) error {
	return checkAgainst(exceptions, release, area, changes)
}

func checkAgainst(allowed []exception, release string, area Area, changes []string) error {
	var errs []error
	refused := slices.Sorted(slices.Values(changes))
	for _, e := range allowed {
		if e.release != release || e.area != area {
			continue
		}
		if e.reason == "" {
			errs = append(errs, fmt.Errorf("the exception for %q gives no reason", e.change))
		}
		if !slices.Contains(changes, e.change) {
			errs = append(errs, fmt.Errorf("the exception for %q matches no change: remove it from test/compat/exceptions.go", e.change))
		}
		refused = slices.DeleteFunc(refused, func(change string) bool { return change == e.change })
	}
	if len(refused) > 0 {
		errs = append(errs, fmt.Errorf("incompatible changes to the %s of %s:\n  %s\nUndo each, or give the reason why it breaks nobody in test/compat/exceptions.go",
			area, release, strings.Join(refused, "\n  ")))
	}
	return errors.Join(errs...)
}

// findings collects incompatible changes, each in the form "where: what".
type findings []string

func (f *findings) addf(where, format string, args ...any) {
	*f = append(*f, where+": "+fmt.Sprintf(format, args...))
}

// changed records a value that differs.
func (f *findings) changed(where, what, before, after string) {
	if before != after {
		f.addf(where, "%s changed from %s to %s", what, orNone(before), orNone(after))
	}
}

// removed records each item that only before has.
func (f *findings) removed(where, what string, before, after []string) {
	for _, item := range missing(before, after) {
		f.addf(where, "%s %s removed", what, item)
	}
}

// missing returns the items of want that have lacks.
func missing(want, have []string) []string {
	return slices.DeleteFunc(slices.Clone(want), func(item string) bool { return slices.Contains(have, item) })
}

func orNone(value string) string {
	if value == "" {
		return "none"
	}
	return value
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func each[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}
