package fleet

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
)

var errNoRelease = errors.New("the fleet was started without Options.Release")

// ReleaseKubectl is Kubectl with the plugin of Options.Release.
func (f *Fleet) ReleaseKubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	if f.opts.Release == nil {
		return "", errNoRelease
	}
	return f.runKubectl(ctx, f.releaseBin, stdin, args)
}

func (f *Fleet) releaseImage() string { return "example.com/flotilla:" + f.opts.Release.Name }

// installRelease runs before the hub cluster has controllers, and before Fleet.Kubeconfig is written.
func (h *Hub) installRelease(ctx context.Context, config *rest.Config) error {
	f := h.fleet
	kubeconfig := filepath.Join(f.state, "install.kubeconfig")
	if err := controlplane.WriteKubeconfig(kubeconfig, controlplane.Context{Name: HubName, Config: config}); err != nil {
		return err
	}
	_, err := f.ReleaseKubectl(ctx, "", "flotilla", "install", "--kubeconfig", kubeconfig, "--image", f.releaseImage(), "--wait=false")
	return err
}

// JoinWithRelease is Join by the plugin of Options.Release, so the spoke gets that release's CRD and roles.
func (s *Spoke) JoinWithRelease(ctx context.Context) error {
	f, options := s.fleet, s.JoinOptions()
	if f.opts.Release == nil {
		return errNoRelease
	}
	args := []string{
		"flotilla", "join", s.Name, "--spoke-context", s.Name, "--wait=false", "--image", f.releaseImage(), "--hub-url", options.HubURL,
		"--heartbeat-seconds", fmt.Sprint(options.HeartbeatSeconds), "--privileged-namespaces", options.PrivilegedNamespaces,
	}
	if len(options.Labels) > 0 {
		args = append(args, "--labels", labels.Set(options.Labels).String())
	}
	if _, err := f.ReleaseKubectl(ctx, "", args...); err != nil {
		return withLog(ctx, err, f.Hub.Controller)
	}
	return s.startAgent(ctx, s.Name)
}

// Upgrade stops the program and starts the checkout's build of it, as a kubelet would for a new image.
// It changes no CRD or role: run "kubectl flotilla install" or "join" first.
func (p *Program) Upgrade(ctx context.Context) error {
	if err := p.Stop(); err != nil {
		return err
	}
	p.mu.Lock()
	p.bin = p.currentBin
	p.mu.Unlock()
	return p.Start(ctx)
}
