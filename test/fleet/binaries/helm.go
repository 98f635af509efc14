package binaries

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

const (
	helmVersion    = "4.2.0"
	helmReleaseURL = "https://get.helm.sh"
	helm           = "helm"
)

// EnsureHelm returns the path of helm, which it installs unless it is cached. It writes to progress,
// which may be nil, only when there is work to do.
func EnsureHelm(ctx context.Context, progress io.Writer) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	root, err := Root()
	if err != nil {
		return "", err
	}
	return findHelm(ctx, root, helmReleaseURL, NewReporter(progress))
}

func findHelm(ctx context.Context, root, releases string, report *Reporter) (string, error) {
	dir := filepath.Join(cacheDir(root), "helm-"+helmVersion)
	micromamba, _ := exec.LookPath("micromamba")
	if own, err := exec.LookPath(helm); err == nil && micromamba == "" && !exists(dir) {
		return own, nil
	}
	err := installOnce(ctx, dir, report, func(staging string) error {
		if micromamba != "" {
			defer report.Step("Installing Helm " + helmVersion + " from conda-forge (once)")()
			return installFromConda(ctx, micromamba, staging, []string{helm}, "kubernetes-helm="+helmVersion)
		}
		platform := runtime.GOOS + "-" + runtime.GOARCH
		url, archive := fmt.Sprintf("%s/helm-v%s-%s.tar.gz", releases, helmVersion, platform), filepath.Join(staging, "helm.tar.gz")
		defer report.Step("Downloading " + url)()
		if err := downloadVerified(ctx, url, archive); err != nil {
			return err
		}
		return errors.Join(extractProgram(archive, platform+"/"+helm, filepath.Join(staging, helm)), os.Remove(archive))
	})
	if err != nil {
		return "", fmt.Errorf("installing Helm %s: %w", helmVersion, err)
	}
	return filepath.Join(dir, helm), nil
}

// extractProgram copies one member of a .tar.gz archive to an executable file.
func extractProgram(archive, member, to string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	for members := tar.NewReader(unzipped); ; {
		header, err := members.Next()
		if err != nil {
			return fmt.Errorf("looking for %s in the archive: %w", member, err)
		}
		if header.Name != member {
			continue
		}
		program, err := io.ReadAll(io.LimitReader(members, maxProgramBytes))
		if err != nil {
			return err
		}
		return os.WriteFile(to, program, 0o750)
	}
}
