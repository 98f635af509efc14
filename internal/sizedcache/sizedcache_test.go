package sizedcache

import (
	"strings"
	"testing"
)

func TestEvictsByBytes(t *testing.T) {
	const unit = 1000
	c := New[string, bool](3 * unit)
	add := func(key string, units int) { c.Add(key, true, units*unit-overhead) }
	for _, step := range []struct {
		name string
		do   func()
		want string
	}{
		{"three fit", func() { add("a", 1); add("b", 1); add("c", 1) }, "abc"},
		{"a replaced value is charged once", func() { add("c", 1) }, "abc"},
		{"the least recently used go first", func() { c.Get("a"); add("d", 2) }, "ad"},
		{"an oversized value evicts no other", func() { add("e", 4) }, "ad"},
		{"an oversized value leaves no stale one", func() { add("a", 4) }, "d"},
	} {
		step.do()
		var kept strings.Builder
		for _, key := range "abcde" {
			if c.entries.Contains(string(key)) {
				kept.WriteRune(key)
			}
		}
		if kept.String() != step.want {
			t.Errorf("%s: kept %q, want %q", step.name, kept.String(), step.want)
		}
	}
}
