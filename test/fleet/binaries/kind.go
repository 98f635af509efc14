package binaries

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"
)

// StandInPackage is the program that workloads run on kind.
const StandInPackage = "./test/fleet/standin"

// KindTools holds the paths of the programs that a fleet on kind needs.
type KindTools struct {
	Kind    string
	Kubectl string
}

// EnsureKindTools is EnsureTools for a fleet on kind. It fails at once if Docker doesn't answer.
func EnsureKindTools(ctx context.Context, progress io.Writer) (tools KindTools, err error) {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	if err := checkDocker(ctx); err != nil {
		return tools, err
	}
	root, err := Root()
	if err != nil {
		return tools, err
	}
	report := NewReporter(progress)
	if tools.Kubectl, err = findKubectl(ctx, root, report); err != nil {
		return tools, err
	}
	dir, err := pinnedDir(root, "kind")
	if err != nil {
		return tools, err
	}
	tools.Kind = filepath.Join(dir, "kind")
	return tools, installOnce(ctx, dir, report, func(staging string) error {
		defer report.Step("Building kind (once)")()
		return goBuild(ctx, filepath.Join(root, "tools", "kind"), "-o", staging+"/", "tool")
	})
}

func checkDocker(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := run(exec.CommandContext(ctx, "docker", "ps", "--quiet")); err != nil {
		return fmt.Errorf("kind needs a Docker engine, so install or start one: %w", err)
	}
	return nil
}

func findKubectl(ctx context.Context, root string, report *Reporter) (string, error) {
	// The release that findKubernetes installs has servers, which exist only for Linux.
	if runtime.GOOS != "linux" {
		path, err := exec.LookPath(kubectl)
		if err != nil {
			return "", errors.New("kubectl is not on PATH: install it")
		}
		return path, nil
	}
	dir, err := findKubernetes(ctx, root, releaseURL, report)
	return filepath.Join(dir, kubectl), err
}

// BuildImage runs "make image", so that a fleet runs what a user would build.
func BuildImage(ctx context.Context, progress io.Writer, image string) error {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	root, err := Root()
	if err != nil {
		return err
	}
	defer NewReporter(progress).Step("Building the image " + image)()
	return run(exec.CommandContext(ctx, "make", "-C", root, "image", "IMAGE="+image))
}

// BuildStandIn builds the image of StandInPackage in a scratch folder. Its shell comes from nodeImage.
func BuildStandIn(ctx context.Context, image, nodeImage, scratch string) error {
	root, err := Root()
	if err != nil {
		return err
	}
	compile := exec.CommandContext(ctx, "go", "build", "-C", root, "-ldflags=-s", "-o", scratch+"/", StandInPackage)
	compile.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOOS=linux")
	if err := run(compile); err != nil {
		return err
	}
	return run(exec.CommandContext(ctx, "docker", "build", "--tag", image, "--build-arg", "NODE_IMAGE="+nodeImage,
		"--file", filepath.Join(root, StandInPackage, "Dockerfile"), scratch))
}
