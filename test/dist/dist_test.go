package dist

import (
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

const module = "github.com/flotilla-fleet/flotilla"

func TestSlowThePluginWorksFromAnArchive(t *testing.T) {
	check.Slow(t)
	const version = "v1.2.3"
	downloads := shell{t: t, dir: t.TempDir()}
	inCheckout(t).run("make", "dist", "VERSION="+version, "PLATFORMS=linux/"+runtime.GOARCH, "DIST="+downloads.dir)

	archive := "flotilla_" + version + "_linux_" + runtime.GOARCH + ".tar.gz"
	downloads.expect(archive, "sha256sum", "--check", "checksums.txt")
	downloads.expect("LICENSE", "tar", "-xvf", archive)
	installAndJoin(t, downloads.dir, downloads.dir, version)
}

func TestSlowThePluginWorksFromGoInstall(t *testing.T) {
	check.Slow(t)
	checkout := inCheckout(t)
	servers, err := binaries.Build(t.Context(), nil, "", binaries.HubPackage, binaries.AgentPackage)
	must(t, err)

	// The working tree is published, not the last commit, and only what git would take of it.
	origin := t.TempDir()
	ownSettings := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}
	publisher := shell{t, checkout.dir, append(ownSettings, "GIT_DIR="+origin, "GIT_WORK_TREE=.")}
	publisher.run("git", "init")
	publisher.run("git", "add", "--all")
	publisher.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Release")
	// Go's build cache remembers a version's files for good, so each tree needs a number that nothing else has.
	version := fmt.Sprint("v0.0.0-rc.", crc32.ChecksumIEEE([]byte(publisher.run("git", "write-tree"))))
	publisher.run("git", "tag", version)

	// A module cache of its own would mean downloading and compiling every dependency again.
	cache := checkout.run("go", "env", "GOMODCACHE")
	t.Cleanup(func() { forget(t, cache, version) })
	bin := t.TempDir()
	shell{t, bin, append(ownSettings,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+origin+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module, "GIT_ALLOW_PROTOCOL=file",
		"GONOPROXY="+module, "GOPROXY=off", "GOSUMDB=off", "GOBIN="+bin, "CGO_ENABLED=0",
	)}.run("go", "install", module+"/cmd/kubectl-flotilla@"+version)
	installAndJoin(t, bin, servers, version)
}

// forget takes a version of Flotilla out of the module cache, along with Go's clone of its repository.
func forget(t *testing.T, cache, version string) {
	t.Helper()
	stale, err := filepath.Glob(filepath.Join(cache, "cache", "download", module, "@v", version+".*"))
	must(t, err)
	clones, err := filepath.Glob(filepath.Join(cache, "cache", "vcs", "*.info"))
	must(t, err)
	for _, info := range clones {
		if remote, err := os.ReadFile(info); err == nil && strings.HasSuffix(strings.TrimSpace(string(remote)), module) {
			stale = append(stale, info, strings.TrimSuffix(info, ".info"))
		}
	}
	for _, path := range append(stale, filepath.Join(cache, module+"@"+version)) {
		// Go makes a module's folders read-only. If this fails, so does the removal.
		_ = filepath.WalkDir(path, func(dir string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				return os.Chmod(dir, 0o700)
			}
			return err
		})
		must(t, os.RemoveAll(path))
	}
}
