package binaries

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// release serves a Kubernetes release on loopback, and leaves no other source to choose.
// A request for the file named broken goes to fault instead.
func release(t *testing.T, broken string, fault http.HandlerFunc) (url string, requests *atomic.Int32) {
	t.Helper()
	t.Setenv(KubernetesBinEnv, "")
	t.Setenv("PATH", t.TempDir())
	requests = new(atomic.Int32)
	folder := "/v" + KubernetesVersion + "/bin/linux/" + runtime.GOARCH + "/"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		dir, file := path.Split(r.URL.Path)
		program, isChecksum := strings.CutSuffix(file, ".sha256")
		switch {
		case dir != folder:
			http.NotFound(w, r)
		case file == broken:
			fault(w, r)
		case isChecksum:
			fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte(contents(program))))
		default:
			fmt.Fprint(w, contents(program))
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func contents(program string) string { return "the bytes of " + program }

func reply(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
}

func writeScript(t *testing.T, path, body string) {
	t.Helper()
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
}

func TestConcurrentCallersShareOneDownload(t *testing.T) {
	url, requests := release(t, "", nil)
	root := t.TempDir()
	interrupted := filepath.Join(cacheDir(root), "kubernetes-"+KubernetesVersion+".partial")
	if err := os.MkdirAll(interrupted, 0o700); err != nil {
		t.Fatal(err)
	}
	writeScript(t, filepath.Join(interrupted, apiServer), "half")

	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			dir, err := findKubernetes(t.Context(), root, url, NewReporter(nil))
			if err == nil {
				err = checkPrograms(dir)
			}
			if got, _ := os.ReadFile(filepath.Join(dir, apiServer)); err != nil || string(got) != contents(apiServer) {
				t.Errorf("installed %q, with error %v", got, err)
			}
		})
	}
	wg.Wait()
	if got, want := int(requests.Load()), 2*len(kubernetesPrograms); got != want {
		t.Errorf("made %d requests, want %d", got, want)
	}
}

func TestBadDownloadLeavesNothing(t *testing.T) {
	truncate := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "1000")
		fmt.Fprint(w, "the by")
	}
	for name, c := range map[string]struct {
		file  string
		fault http.HandlerFunc
		want  string
	}{
		"wrong bytes":         {kubectl, reply("other bytes"), "kubectl has checksum"},
		"truncated":           {kubectl, truncate, io.ErrUnexpectedEOF.Error()},
		"no program":          {kubectl, http.NotFound, "kubectl: 404"},
		"no checksum":         {kubectl + ".sha256", http.NotFound, "kubectl.sha256: 404"},
		"empty checksum":      {kubectl + ".sha256", reply(""), "holds no SHA-256"},
		"a page for checksum": {kubectl + ".sha256", reply("<html>Sign in</html>"), "holds no SHA-256"},
	} {
		t.Run(name, func(t *testing.T) {
			url, _ := release(t, c.file, c.fault)
			root := t.TempDir()
			_, err := findKubernetes(t.Context(), root, url, NewReporter(nil))
			if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), KubernetesBinEnv) {
				t.Errorf("got %v, want %q and a way out", err, c.want)
			}
			if left, _ := os.ReadDir(cacheDir(root)); len(left) != 1 || filepath.Ext(left[0].Name()) != ".lock" {
				t.Errorf("the cache holds %v, want only the lock", left)
			}
		})
	}
}

func TestNamedFolderComesFirst(t *testing.T) {
	url, requests := release(t, "", nil)
	root := t.TempDir()
	t.Setenv(KubernetesBinEnv, ".")
	writeScript(t, filepath.Join(root, apiServer), "")
	writeScript(t, filepath.Join(root, controllerManager), "")

	_, err := findKubernetes(t.Context(), root, url, NewReporter(nil))
	if want := "no executable kube-scheduler, kubectl"; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
	writeScript(t, filepath.Join(root, scheduler), "")
	writeScript(t, filepath.Join(root, kubectl), "")
	if dir, err := findKubernetes(t.Context(), root, url, NewReporter(nil)); err != nil || dir != root {
		t.Errorf("got %q and %v, want %q", dir, err, root)
	}
	if requests.Load() > 0 {
		t.Error("it downloaded although a folder was named")
	}
}

func TestMicromambaComesBeforeTheDownload(t *testing.T) {
	url, requests := release(t, "", nil)
	writeScript(t, filepath.Join(os.Getenv("PATH"), "micromamba"), `echo "cannot $*"; exit 1`)

	_, err := findKubernetes(t.Context(), t.TempDir(), url, NewReporter(nil))
	if want := "-c conda-forge kubernetes-server=" + KubernetesVersion; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want micromamba's output, with %q", err, want)
	}
	if requests.Load() > 0 {
		t.Error("it downloaded although micromamba is on PATH")
	}
}
