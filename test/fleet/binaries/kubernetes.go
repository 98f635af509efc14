package binaries

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	// KubernetesVersion is the release that is installed when the user names no folder.
	KubernetesVersion = "1.34.3"
	// KubernetesVersionEnv names another release to install.
	KubernetesVersionEnv = "FLOTILLA_KUBERNETES_VERSION"
	// KubernetesBinEnv names a folder of Kubernetes binaries to use as they are.
	KubernetesBinEnv = "FLOTILLA_KUBERNETES_BIN"

	releaseURL = "https://dl.k8s.io/release"

	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
	scheduler         = "kube-scheduler"
	kubectl           = "kubectl"
)

var kubernetesPrograms = []string{apiServer, controllerManager, scheduler, kubectl}

// findKubernetes returns a folder that holds kubernetesPrograms.
func findKubernetes(ctx context.Context, root, releases string, report *Reporter) (string, error) {
	if dir := os.Getenv(KubernetesBinEnv); dir != "" {
		// Each test runs in its own package's folder, so only the checkout gives a relative path one meaning.
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(root, dir)
		}
		if err := checkPrograms(dir); err != nil {
			return "", fmt.Errorf("%s: %w; add them, or unset it to have Kubernetes %s installed", KubernetesBinEnv, err, KubernetesVersion)
		}
		return dir, nil
	}

	version := cmp.Or(os.Getenv(KubernetesVersionEnv), KubernetesVersion)
	dir := filepath.Join(cacheDir(root), "kubernetes-"+version)
	err := installOnce(ctx, dir, report, func(staging string) error {
		if micromamba, err := exec.LookPath("micromamba"); err == nil {
			defer report.Step("Installing Kubernetes " + version + " from conda-forge (once)")()
			return installFromConda(ctx, micromamba, staging, kubernetesPrograms, "kubernetes-server="+version, "kubernetes-client="+version)
		}
		base := fmt.Sprintf("%s/v%s/bin/%s/%s", releases, version, runtime.GOOS, runtime.GOARCH)
		return downloadRelease(ctx, base, staging, report)
	})
	if err != nil {
		return "", fmt.Errorf("installing Kubernetes %s: %w\nTo use binaries you already have, set %s to a folder with %s",
			version, err, KubernetesBinEnv, strings.Join(kubernetesPrograms, ", "))
	}
	return dir, nil
}

func checkPrograms(dir string) error {
	var missing []string
	for _, name := range kubernetesPrograms {
		if _, err := exec.LookPath(filepath.Join(dir, name)); err != nil {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%s has no executable %s", dir, strings.Join(missing, ", "))
	}
	return nil
}

// installFromConda keeps only the programs needed. They don't depend on the rest of the environment.
func installFromConda(ctx context.Context, micromamba, dir string, programs []string, packages ...string) error {
	prefix := filepath.Join(dir, "conda")
	err := run(exec.CommandContext(ctx, micromamba, append([]string{"create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge"}, packages...)...))
	if err != nil {
		return err
	}
	for _, name := range programs {
		if err := os.Rename(filepath.Join(prefix, "bin", name), filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("taking %s from the conda-forge package: %w", name, err)
		}
	}
	return os.RemoveAll(prefix)
}
