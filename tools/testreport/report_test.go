package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The events come from the real "go test", since the report depends on its format.
func TestReport(t *testing.T) {
	const header = "package p\nimport (\"os\"; \"testing\")\nvar _ = os.Exit\n"
	dir := t.TempDir()
	for name, text := range map[string]string{
		"go.mod": "module example.com/m\ngo 1.25\n",
		"good/a_test.go": header + `func TestPass(t *testing.T) { t.Log("quiet") }
			func TestSkip(t *testing.T) { t.Log("earlier"); t.Skip("It needs a moon") }
			func TestSub(t *testing.T) { t.Run("a", func(t *testing.T) { t.Skip("It needs a moon") }); t.Run("b", func(t *testing.T) { t.SkipNow() }) }`,
		"bad/a_test.go":    header + `func TestFail(t *testing.T) { t.Error("loud") }`,
		"crash/a_test.go":  header + `func TestCrash(t *testing.T) { t.Log("last words"); os.Exit(3) }`,
		"broken/a_test.go": header + `var _ = misspelt`,
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), "go", "test", "-json", "-vet=off", "./...")
	cmd.Dir = dir
	events, err := cmd.Output()
	if err == nil {
		t.Fatal("the failing packages passed")
	}

	for _, verbose := range []bool{false, true} {
		var out strings.Builder
		if err := writeReport(&out, bytes.NewReader(events), verbose); err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{
			"ok  \texample.com/m/good", "loud", "last words", "undefined: misspelt",
			"Left out. It needs a moon\n    example.com/m/good TestSkip\n    example.com/m/good TestSub/a\n",
			"Left out. No reason given\n    example.com/m/good TestSub/b\n",
			"2 tests and subtests passed, and 3 were left out.",
			"FAILED\n    example.com/m/bad\n    example.com/m/bad TestFail\n    example.com/m/broken\n    example.com/m/crash\n",
		} {
			if strings.Count(out.String(), want) != 1 {
				t.Errorf("with verbose %t, want %q once in:\n%s", verbose, want, &out)
			}
		}
		if strings.Contains(out.String(), "quiet") != verbose {
			t.Errorf("with verbose %t, a test that passed printed:\n%s", verbose, &out)
		}
	}
}
