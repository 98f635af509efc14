package binaries

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
)

func TestHelmComesFromPathOrTheRelease(t *testing.T) {
	platform := runtime.GOOS + "-" + runtime.GOARCH
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	members := tar.NewWriter(zipped)
	files := fstest.MapFS{platform + "/LICENSE": {Data: []byte("terms")}, platform + "/helm": {Data: []byte("released")}}
	if err := errors.Join(members.AddFS(files), members.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	releases := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ".sha256") {
			_, _ = fmt.Fprintf(w, "%x\n", sha256.Sum256(archive.Bytes()))
		} else {
			_, _ = w.Write(archive.Bytes())
		}
	}))
	defer releases.Close()

	path := t.TempDir()
	t.Setenv("PATH", path)
	for _, want := range []string{"released", "the user's own"} {
		found, err := findHelm(t.Context(), t.TempDir(), releases.URL, NewReporter(nil))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile(found); string(got) != want {
			t.Errorf("%s holds %q (%v), want %q", found, got, err, want)
		}
		if err := os.WriteFile(filepath.Join(path, helm), []byte("the user's own"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
}
