package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"strings"
	"testing"
)

// test/dist unpacks and runs a real tarball.
func TestAZipHoldsItsFiles(t *testing.T) {
	archive, err := zipFile([]file{{"kubectl-flotilla.exe", 0o755, []byte("program")}})
	if err != nil {
		t.Fatal(err)
	}
	reader, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		t.Fatal(err)
	}
	if data, err := fs.ReadFile(reader, "kubectl-flotilla.exe"); string(data) != "program" {
		t.Errorf("got %q, %v", data, err)
	}
}

func TestBadInputIsNamed(t *testing.T) {
	for _, c := range []struct{ version, platforms, want string }{
		{"", "linux/amd64", "VERSION"},
		{"../v1", "linux/amd64", "VERSION"},
		{"v1.0.0", "", "PLATFORMS"},
		{"v1.0.0", "linux/amd64 windows", `"windows"`},
	} {
		if err := (release{version: c.version}).check(strings.Fields(c.platforms)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
