// Package kindtest has the test helpers that the workload kinds share.
package kindtest

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// Fields describes a kind to EveryFieldHasEffect. A path joins JSON names with dots, and has no list
// indexes or map keys: "loggers.rotationPolicy.maxSegmentSize".
type Fields[F any] struct {
	// Render renders the kind. Where clusters differ, it may return the objects of several.
	Render func(F) (render.Output, error)
	// Bases are valid specs. Each field must have an effect in at least one of them. Missing structs and list
	// items are added empty, so a base needs to fill in only those that are invalid when empty.
	Bases []F
	// Values lists, by path, JSON values to try instead of generated values, such as those of an enum.
	Values map[string][]string
	// NoEffect gives the reason for each field that has no effect or is refused. An entry covers nested fields too.
	NoEffect map[string]string
}

// EveryFieldHasEffect fails for each field of F that doesn't affect the rendered objects and isn't listed in
// NoEffect. It finds the fields by reflection. It also fails for a stale entry in NoEffect or Values.
func EveryFieldHasEffect[F any](t *testing.T, kind Fields[F]) {
	t.Helper()
	for _, failure := range kind.failures() {
		t.Error(failure)
	}
}

func (k Fields[F]) failures() []string {
	for i, base := range k.Bases {
		if _, err := k.Render(base); err != nil {
			return []string{fmt.Sprintf("base %d doesn't render: %v", i, err)}
		}
	}
	var failures []string
	stale := map[string]bool{}
	for _, path := range slices.Concat(slices.Collect(maps.Keys(k.NoEffect)), slices.Collect(maps.Keys(k.Values))) {
		stale[path] = true
	}
	for _, l := range leaves(reflect.TypeFor[F](), leaf{}) {
		delete(stale, l.path)
		listed := false
		for path := range k.NoEffect {
			if strings.HasPrefix(l.path+".", path+".") {
				listed = true
				delete(stale, path)
			}
		}
		switch hasEffect, err := k.hasEffect(l); {
		case hasEffect && listed:
			failures = append(failures, l.path+" is listed in NoEffect, but changes what is rendered")
		case !hasEffect && !listed:
			failures = append(failures, fmt.Sprintf("%s changes nothing that is rendered (last error: %v)", l.path, err))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(stale)) {
		failures = append(failures, path+" is listed, but is no field")
	}
	return failures
}

// hasEffect looks for two specs that differ only in l, and that both render, differently.
func (k Fields[F]) hasEffect(l leaf) (bool, error) {
	var last error
	for _, base := range k.Bases {
		for item, more := 0, true; more; item++ {
			var spec F
			if err := clone(base, &spec); err != nil {
				return false, err
			}
			var target leafValue
			target, more = l.locate(reflect.ValueOf(&spec).Elem(), item)
			values := k.Values[l.path]
			if values == nil {
				values = candidates(target.value)
			}
			seen := map[string]bool{}
			for _, value := range append([]string{""}, values...) {
				if err := target.set(value); err != nil {
					return false, err
				}
				if rendered, err := k.encode(spec); err != nil {
					last = err
				} else if seen[rendered] = true; len(seen) > 1 {
					return true, nil
				}
			}
		}
	}
	return false, last
}

func (k Fields[F]) encode(spec F) (string, error) {
	out, err := k.Render(spec)
	if err != nil {
		return "", err
	}
	data, err := json.Marshal(out)
	return string(data), err
}

func clone[F any](from F, to *F) error {
	data, err := json.Marshal(&from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}
