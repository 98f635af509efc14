package binaries

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Flotilla's own programs, as packages for Build.
const (
	HubPackage    = "./cmd/flotilla-hub"
	AgentPackage  = "./cmd/flotilla-agent"
	PluginPackage = "./cmd/kubectl-flotilla"
)

// RaceEnv names a variable that makes a fleet run the hub and the agents with the race detector, even if the test has none.
const RaceEnv = "FLOTILLA_RACE"

// RaceRequested reports whether RaceEnv is set.
func RaceRequested() bool { return os.Getenv(RaceEnv) != "" }

// Build brings the checkout's main packages up to date and returns the folder that holds them.
// They carry the race detector if the caller does. Progress calls them by title.
func Build(ctx context.Context, progress io.Writer, title string, packages ...string) (string, error) {
	return build(ctx, progress, title, raceEnabled, packages)
}

// BuildWithRace is Build with the race detector, which needs a C compiler.
func BuildWithRace(ctx context.Context, progress io.Writer, title string, packages ...string) (string, error) {
	return build(ctx, progress, title, true, packages)
}

func build(ctx context.Context, progress io.Writer, title string, race bool, packages []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cacheDir(root), "bin")
	if race {
		dir += "-race"
	}
	report := NewReporter(progress)
	unlock, err := lock(ctx, dir+".lock", report)
	if err != nil {
		return "", err
	}
	defer unlock()

	defer report.Step("Building " + title)()
	flags := []string{"-o", dir + "/"}
	if race {
		flags = append(flags, "-race")
	}
	if err := goBuild(ctx, root, slices.Concat(flags, packages)...); err != nil {
		return "", fmt.Errorf("building %s: %w", strings.Join(packages, ", "), err)
	}
	listSources(root)
	return dir, nil
}

// listSources makes "go test" see the sources as inputs. It notices the folders that a test lists,
// but not what a child process reads, and would replay a pass after the hub had been edited.
func listSources(root string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != root && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
}

func goBuild(ctx context.Context, dir string, args ...string) error {
	// The same setting as the Makefile's, so that both fill one build cache.
	cgo := "CGO_ENABLED=0"
	if slices.Contains(args, "-race") {
		cgo = "CGO_ENABLED=1"
	}
	cmd := exec.CommandContext(ctx, "go", slices.Concat([]string{"build"}, args)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), cgo, "GOWORK=off")
	return run(cmd)
}

// run keeps a command quiet unless it fails.
func run(cmd *exec.Cmd) error {
	cmd.WaitDelay = 5 * time.Second
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, strings.TrimSpace(string(out)))
	}
	return nil
}
