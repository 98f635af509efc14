// Command dist is behind "make dist". It writes an archive for each platform, and their checksums.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	validVersion  = regexp.MustCompile(`^\w[\w.+-]*$`)
	validPlatform = regexp.MustCompile(`^[a-z0-9]+/[a-z0-9]+$`)
)

type release struct {
	version, ldflags, out string
}

func main() {
	var r release
	flag.StringVar(&r.version, "version", "dev", "The version in the archives' names.")
	flag.StringVar(&r.ldflags, "ldflags", "", "Flags for the linker.")
	flag.StringVar(&r.out, "out", "dist", "The folder to write to.")
	flag.Parse()
	if err := r.write(context.Background(), flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func (r release) check(platforms []string) error {
	if !validVersion.MatchString(r.version) {
		return fmt.Errorf("invalid VERSION %q: give one such as v1.2.3", r.version)
	}
	if len(platforms) == 0 {
		return errors.New("PLATFORMS is empty: give some, such as linux/amd64")
	}
	for _, platform := range platforms {
		if !validPlatform.MatchString(platform) {
			return fmt.Errorf("invalid platform %q: give one such as linux/amd64", platform)
		}
	}
	return nil
}

func (r release) write(ctx context.Context, platforms []string) error {
	if err := r.check(platforms); err != nil {
		return err
	}
	if err := r.clear(); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range platforms {
		fmt.Println("Building for", platform)
		name, archive, err := r.build(ctx, platform)
		if err != nil {
			return fmt.Errorf("building for %s: %w", platform, err)
		}
		if err := os.WriteFile(filepath.Join(r.out, name), archive, 0o644); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	fmt.Printf("Wrote to %s:\n%s", r.out, sums)
	return os.WriteFile(filepath.Join(r.out, "checksums.txt"), sums, 0o644)
}

// clear removes an earlier release, which would be published with this one, and nothing else.
func (r release) clear() error {
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	entries, err := os.ReadDir(r.out)
	for _, entry := range entries {
		if name := entry.Name(); name == "checksums.txt" || strings.HasPrefix(name, "flotilla_") {
			err = errors.Join(err, os.Remove(filepath.Join(r.out, name)))
		}
	}
	return err
}

func (r release) build(ctx context.Context, platform string) (name string, archive []byte, err error) {
	staging, err := os.MkdirTemp("", "flotilla-dist-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(staging)

	system, arch, _ := strings.Cut(platform, "/")
	args := []string{"build", "-ldflags", r.ldflags, "-o", staging + "/", "./cmd/kubectl-flotilla"}
	if system == "linux" {
		args = append(args, "./cmd/flotilla-hub", "./cmd/flotilla-agent")
	}
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch)
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return "", nil, err
	}
	files, err := collect(staging)
	if err != nil {
		return "", nil, err
	}
	pack, suffix := tarball, "tar.gz"
	if system == "windows" {
		pack, suffix = zipFile, "zip"
	}
	archive, err = pack(files)
	return fmt.Sprintf("flotilla_%s_%s_%s.%s", r.version, system, arch, suffix), archive, err
}
