package compat

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
)

// Each case is a package, so that two modules and one run serve them all.
func TestCompareGo(t *testing.T) {
	const absent = "absent"
	cases := []struct{ pkg, before, after, want string }{
		{"newfunc", "", "func F() {}", ""},
		{"newfield", "type T struct{ A int }", "type T struct{ A, B int }", ""},
		{"newslice", "type T struct{ A []int }", "type T struct{ A, B []int }", ""},
		{"newpackage", absent, "func F() {}", ""},
		{"unexported", "func f() {}", "", ""},
		{"internal/hidden", "func F() {}", "", ""},
		{"main", "func F() {}; func main() {}", "func main() {}", ""},

		{"gone", "func F() {}", absent, "package example.com/m/gone: removed"},
		{"function", "func F() {}", "", "./function.F: removed"},
		{"signature", "func F() {}", "func F(int) {}", "./signature.F: changed from func() to func(int)"},
		{"field", "type T struct{ A, B int }", "type T struct{ A int }", "./field.T.B: removed"},
		{"fieldtype", "type T struct{ A int }", "type T struct{ A *int }", "./fieldtype.T.A: changed from int to *int"},
		{"comparable", "type T struct{ A int }", "type T struct{ A int; B []int }", "./comparable.T: old is comparable, new is not"},
		{"method", "type I interface{ A() }", "type I interface{ A(); B() }", "./method.I.B: added"},
		{"constant", "const C = 1", "const C = 2", "./constant.C: value changed from 1 to 2"},
	}
	before, after := fstest.MapFS{}, fstest.MapFS{}
	var want []string
	for _, c := range cases {
		add := func(module fstest.MapFS, code string) {
			if code != absent {
				module[c.pkg+"/code.go"] = &fstest.MapFile{Data: []byte("package " + filepath.Base(c.pkg) + "\n" + code)}
			}
		}
		add(before, c.before)
		add(after, c.after)
		if c.want != "" {
			want = append(want, c.want)
		}
	}
	got, err := compareModules(t, before, after)
	must(t, err)
	wantEqual(t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func TestCompareGoFailsOnCodeThatDoesNotCompile(t *testing.T) {
	module := func(code string) fstest.MapFS { return fstest.MapFS{"code.go": {Data: []byte("package m\n" + code)}} }
	if _, err := compareModules(t, module("var V Missing"), module("")); err == nil || !strings.Contains(err.Error(), "Missing") {
		t.Errorf("got %v, want the compiler's error", err)
	}
}

func compareModules(t *testing.T, before, after fstest.MapFS) ([]string, error) {
	t.Helper()
	apidiff, err := binaries.BuildAPIDiff(t.Context())
	must(t, err)
	write := func(module fstest.MapFS) string {
		dir := t.TempDir()
		module["go.mod"] = &fstest.MapFile{Data: []byte("module example.com/m\n")}
		must(t, os.CopyFS(dir, module))
		return dir
	}
	return CompareGo(t.Context(), apidiff, write(before), write(after))
}
