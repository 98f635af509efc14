// Package binaries fetches and builds the programs that a fleet runs, into the checkout's .cache folder.
// Several processes may use it at once. It imports only the standard library, so that set-up can show
// progress before anything large has been compiled.
package binaries

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// setupTimeout allows for a cold Go cache on a small machine with a slow link.
const setupTimeout = 30 * time.Minute

// Tools holds the paths of the third-party programs.
type Tools struct {
	Etcd              string
	Kwok              string
	APIServer         string
	ControllerManager string
	Scheduler         string
	Kubectl           string
}

// EnsureTools installs whichever tools are not cached yet. It writes to progress, which may be nil,
// only when there is work to do.
func EnsureTools(ctx context.Context, progress io.Writer) (Tools, error) {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	root, err := Root()
	if err != nil {
		return Tools{}, err
	}
	report := NewReporter(progress)

	var (
		built, kubernetes  string
		buildErr, fetchErr error
		wg                 sync.WaitGroup
	)
	// The first failure ends the other half, so that a mistake shows at once and not after a long build.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	wg.Go(func() {
		if built, buildErr = buildTools(ctx, root, report); buildErr != nil {
			fail(buildErr)
		}
	})
	if kubernetes, fetchErr = findKubernetes(ctx, root, releaseURL, report); fetchErr != nil {
		fail(fetchErr)
	}
	wg.Wait()
	if buildErr != nil || fetchErr != nil {
		return Tools{}, context.Cause(ctx)
	}
	return Tools{
		Etcd:              filepath.Join(built, "etcd"),
		Kwok:              filepath.Join(built, "kwok"),
		APIServer:         filepath.Join(kubernetes, apiServer),
		ControllerManager: filepath.Join(kubernetes, controllerManager),
		Scheduler:         filepath.Join(kubernetes, scheduler),
		Kubectl:           filepath.Join(kubernetes, kubectl),
	}, nil
}

// pinnedDir is a folder in the cache, named after the versions that a module under tools pins.
func pinnedDir(root, module string) (string, error) {
	pins, err := os.ReadFile(filepath.Join(root, "tools", module, "go.mod"))
	if err != nil {
		return "", fmt.Errorf("reading the tools' versions: %w", err)
	}
	sum := sha256.Sum256(pins)
	return filepath.Join(cacheDir(root), fmt.Sprintf("%s-%x", module, sum[:6])), nil
}

// buildTools builds etcd and kwok.
func buildTools(ctx context.Context, root string, report *Reporter) (string, error) {
	module := filepath.Join(root, "tools", "fleet")
	dir, err := pinnedDir(root, "fleet")
	if err != nil {
		return "", err
	}
	return dir, installOnce(ctx, dir, report, func(staging string) error {
		defer report.Step("Building etcd and kwok (once; a few minutes)")()
		if err := goBuild(ctx, module, "-o", staging+"/", "tool"); err != nil {
			return fmt.Errorf("building etcd and kwok: %w", err)
		}
		// Go names a binary after its package, and etcd's is go.etcd.io/etcd/server/v3.
		return os.Rename(filepath.Join(staging, "server"), filepath.Join(staging, "etcd"))
	})
}

// Root returns the checkout that holds the working directory.
func Root() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", fmt.Errorf("finding the Flotilla checkout: %w", err)
	}
	for dir := start; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "tools", "fleet", "go.mod")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", errors.New(start + " is not inside a Flotilla checkout: no tools/fleet/go.mod above it")
		}
	}
}

func cacheDir(root string) string { return filepath.Join(root, ".cache") }
