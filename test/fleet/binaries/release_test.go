package binaries

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestReleaseNeedsItsCommitInHistory(t *testing.T) {
	git := func(dir string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "git", append([]string{"-C", dir, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
		cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("git %s: %v: %s", args, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	origin, clone, extracted := t.TempDir(), t.TempDir(), t.TempDir()
	git(origin, "init")
	for _, version := range []string{"first", "second"} {
		if err := os.WriteFile(filepath.Join(origin, "version"), []byte(version), 0o600); err != nil {
			t.Fatal(err)
		}
		git(origin, "add", "version")
		git(origin, "commit", "--message", version)
	}
	release := Release{Name: "first", Commit: git(origin, "rev-parse", "HEAD~")}
	git(clone, "clone", "--depth", "1", "file://"+origin, ".")

	if err := release.extract(t.Context(), clone, extracted); err == nil || !strings.Contains(err.Error(), "git fetch --unshallow") {
		t.Fatalf("in a shallow clone: got %v, want advice", err)
	}
	git(clone, "fetch", "--unshallow")
	if err := release.extract(t.Context(), clone, extracted); err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(filepath.Join(extracted, "version")); string(got) != "first" {
		t.Errorf("extracted %q, %v; want the first version", got, err)
	}
}
