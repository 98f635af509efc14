// Package kindtest checks what must hold for every workload kind.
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

// Fields describes a kind to EveryFieldCounts. A path joins JSON names with dots, and passes through
// lists and maps without an index: "loggers.rotationPolicy.maxSegmentSize".
type Fields[F any] struct {
	// Render renders the kind. Where clusters differ, it may return the objects of several.
	Render func(F) (render.Output, error)
	// Bases are valid specs. A field has to count in one of them only. Blocks and list items that a
	// base lacks are added empty, so it needs to fill in only those that are invalid when empty.
	Bases []F
	// Values holds, by path, JSON values to try in place of generated ones: for enums, say.
	Values map[string][]string
	// Inert gives the reason for each field that has no effect or is refused. It covers the fields
	// inside one, too.
	Inert map[string]string
}

// EveryFieldCounts fails for each field of F that, changed alone, changes nothing that is rendered and
// isn't listed as inert. It finds the fields by reflection, and also fails for a stale entry in a list.
func EveryFieldCounts[F any](t *testing.T, kind Fields[F]) {
	t.Helper()
	for _, fault := range kind.faults() {
		t.Error(fault)
	}
}

func (k Fields[F]) faults() []string {
	for i, base := range k.Bases {
		if _, err := k.Render(base); err != nil {
			return []string{fmt.Sprintf("base %d doesn't render: %v", i, err)}
		}
	}
	var faults []string
	stale := map[string]bool{}
	for _, path := range slices.Concat(slices.Collect(maps.Keys(k.Inert)), slices.Collect(maps.Keys(k.Values))) {
		stale[path] = true
	}
	for _, l := range leaves(reflect.TypeFor[F](), leaf{}) {
		delete(stale, l.path)
		inert := false
		for path := range k.Inert {
			if strings.HasPrefix(l.path+".", path+".") {
				inert = true
				delete(stale, path)
			}
		}
		switch counts, err := k.counts(l); {
		case counts && inert:
			faults = append(faults, l.path+" is listed as inert, but changes what is rendered")
		case !counts && !inert:
			faults = append(faults, fmt.Sprintf("%s changes nothing that is rendered (last error: %v)", l.path, err))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(stale)) {
		faults = append(faults, path+" is listed, but is no field")
	}
	return faults
}

// counts looks for two specs that differ only in l, and that both render, differently.
func (k Fields[F]) counts(l leaf) (bool, error) {
	var last error
	for _, base := range k.Bases {
		for item, more := 0, true; more; item++ {
			var spec F
			if err := clone(base, &spec); err != nil {
				return false, err
			}
			var place place
			place, more = l.locate(reflect.ValueOf(&spec).Elem(), item)
			values := k.Values[l.path]
			if values == nil {
				values = candidates(place.value)
			}
			seen := map[string]bool{}
			for _, value := range append([]string{""}, values...) {
				if err := place.set(value); err != nil {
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
