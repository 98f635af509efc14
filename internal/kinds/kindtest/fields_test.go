package kindtest

import (
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

type part struct {
	Used      *bool `json:"used"`
	Forgotten int32 `json:"forgotten"`
}

type toy struct {
	Mode    string          `json:"mode"`
	Refused string          `json:"refused"`
	Parts   []part          `json:"parts"`
	ByName  map[string]part `json:"byName"`
}

func renderToy(f toy) (render.Output, error) {
	if f.Refused != "" {
		return render.Output{}, errors.New("refused")
	}
	used := func(p part) bool { return p.Used != nil && *p.Used }
	shown := fmt.Sprint(f.Mode == "fast", len(f.Parts) > 1 && used(f.Parts[1]), used(f.ByName["x"]))
	return render.Output{Selector: map[string]string{"shown": shown}}, nil
}

func TestFailuresNameForgottenFieldsAndStaleEntries(t *testing.T) {
	got := Fields[toy]{
		Render:   renderToy,
		Bases:    []toy{{}, {Parts: make([]part, 2)}},
		Values:   map[string][]string{"mode": {`"fast"`}},
		NoEffect: map[string]string{"byName": "half true", "gone": "stale"},
	}.failures()
	want := []string{
		"refused changes nothing that is rendered (last error: refused)",
		"parts.forgotten changes nothing that is rendered (last error: <nil>)",
		"byName.used is listed in NoEffect, but changes what is rendered",
		"gone is listed, but is no field",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
