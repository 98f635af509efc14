package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/fleet/process"
)

const kubectlTimeout = 3 * time.Minute

// Kubectl runs the real kubectl, with the flotilla plugin, against the hub unless args name another --context.
// It returns the standard output. On failure, the error holds the standard error.
func (f *Fleet) Kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	return f.runKubectl(ctx, f.Bin, stdin, args)
}

func (f *Fleet) runKubectl(ctx context.Context, pluginDir, stdin string, args []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, kubectlTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := f.kubectlCommand(ctx, pluginDir, args)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	// Pdeathsig is tied to the thread that forks.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = process.DiesWithParent()
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("kubectl %s: %w: %s",
			strings.Join(args, " "), errors.Join(err, ctx.Err()), strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), nil
}

// KubectlCommand prepares what Kubectl runs, for a test that needs warnings or streaming output.
func (f *Fleet) KubectlCommand(ctx context.Context, args ...string) *exec.Cmd {
	return f.kubectlCommand(ctx, f.Bin, args)
}

func (f *Fleet) kubectlCommand(ctx context.Context, pluginDir string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(f.Bin, "kubectl"), args...)
	cmd.Env = append(os.Environ(),
		"KUBECONFIG="+f.Kubeconfig,
		"PATH="+pluginDir+string(os.PathListSeparator)+os.Getenv("PATH"),
		// The user's own cache and preferences are neither read nor changed.
		"KUBECACHEDIR="+filepath.Join(f.state, "kubectl.cache"),
		"KUBERC=off",
	)
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

func (f *Fleet) fillBin(ctx context.Context) error {
	tools, err := binaries.EnsureTools(ctx, f.report)
	if err != nil {
		return err
	}
	if f.opts.Release != nil {
		if f.releaseBin, err = f.opts.Release.Build(ctx, f.report); err != nil {
			return err
		}
	}
	if err := f.linkPrograms(ctx, tools.Kubectl, binaries.HubPackage, binaries.AgentPackage, binaries.PluginPackage); err != nil || !binaries.RaceRequested() {
		return err
	}
	built, err := binaries.BuildWithRace(ctx, f.report, "the hub and the agent with the race detector", binaries.HubPackage, binaries.AgentPackage)
	if err != nil {
		return err
	}
	return f.linkBuilt(built, binaries.HubPackage, binaries.AgentPackage)
}

func (f *Fleet) linkPrograms(ctx context.Context, kubectl string, packages ...string) error {
	built, err := binaries.Build(ctx, f.report, "Flotilla", packages...)
	if err != nil {
		return err
	}
	return errors.Join(link(kubectl, filepath.Join(f.Bin, filepath.Base(kubectl))), f.linkBuilt(built, packages...))
}

// linkBuilt puts the programs of those packages, built in dir, into Bin.
func (f *Fleet) linkBuilt(dir string, packages ...string) error {
	for _, pkg := range packages {
		name := filepath.Base(pkg)
		if err := link(filepath.Join(dir, name), filepath.Join(f.Bin, name)); err != nil {
			return fmt.Errorf("filling %s: %w", f.Bin, err)
		}
	}
	return nil
}

// link prefers a hard link, which keeps a running fleet on one build while the checkout is rebuilt.
func link(program, to string) error {
	program, err := filepath.EvalSymlinks(program)
	if err != nil {
		return err
	}
	if err := os.Remove(to); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if os.Link(program, to) == nil {
		return nil
	}
	return os.Symlink(program, to)
}
