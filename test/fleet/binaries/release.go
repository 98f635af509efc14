package binaries

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// Release is an earlier release of Flotilla, pinned to a commit in this repository's history.
type Release struct {
	// Name is also the version that its programs report, and the tag of its image.
	Name string
	// Commit is a full hash, since a short one can become ambiguous.
	Commit string
}

// Releases lists the releases that the checkout must stay compatible with, oldest first.
func Releases() []Release {
	return []Release{
		{Name: "release-1", Commit: "0197e6040923bef0e1ada14256844cae2622e1fd"},
	}
}

// Source returns a folder in the cache that holds the release's files.
func (r Release) Source(ctx context.Context) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(r.dir(root), "source")
	return dir, installOnce(ctx, dir, NewReporter(nil), func(staging string) error { return r.extract(ctx, root, staging) })
}

// Build returns a folder in the cache that holds the release's hub, agent and plugin. It writes to
// progress, which may be nil, only when there is work to do.
func (r Release) Build(ctx context.Context, progress io.Writer) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	source, err := r.Source(ctx)
	if err != nil {
		return "", err
	}
	dir, report := filepath.Join(filepath.Dir(source), "bin"), NewReporter(progress)
	return dir, installOnce(ctx, dir, report, func(staging string) error {
		defer report.Step("Building " + r.Name + " (once)")()
		stamp := "-ldflags=-s -X github.com/flotilla-fleet/flotilla/internal/version.stamped=" + r.Name
		// The repository around the cache is at another commit, so Go must not record it.
		if err := goBuild(ctx, source, "-buildvcs=false", stamp, "-o", staging+"/", HubPackage, AgentPackage, PluginPackage); err != nil {
			return fmt.Errorf("building %s: %w", r.Name, err)
		}
		return nil
	})
}

func (r Release) dir(root string) string {
	return filepath.Join(cacheDir(root), fmt.Sprintf("%s-%.12s", r.Name, r.Commit))
}

func (r Release) extract(ctx context.Context, repository, to string) error {
	if err := run(exec.CommandContext(ctx, "git", "-C", repository, "cat-file", "-e", r.Commit)); err != nil {
		return fmt.Errorf("%s is built from commit %s, which git doesn't find in %s. "+
			`In a shallow clone, run "git fetch --unshallow". A copy without history needs "git clone": %w`, r.Name, r.Commit, repository, err)
	}
	archive := filepath.Join(to, "source.tar")
	if err := run(exec.CommandContext(ctx, "git", "-C", repository, "archive", "--output", archive, r.Commit)); err != nil {
		return fmt.Errorf("reading %s from git: %w", r.Name, err)
	}
	return errors.Join(run(exec.CommandContext(ctx, "tar", "-xf", archive, "-C", to)), os.Remove(archive))
}
