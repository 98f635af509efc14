package e2e

import (
	"testing"
	"time"

	"github.com/flotilla-fleet/flotilla/test/fleet"
)

const (
	// These images have tags. A kubelet always pulls an untagged image, except a Runner's.
	firstImage, secondImage = "app:1", "app:2"
	// missingImage fails to pull at once, without leaving the node.
	missingImage = "localhost:1/missing:1"
)

func onKind() bool { return shared.Hub.Node != nil }

func kindOptions() *fleet.KindOptions {
	// Real pods are slow to start, and eager polling takes the CPU from them.
	waitTimeout, pollInterval = 4*time.Minute, 500*time.Millisecond
	options := &fleet.KindOptions{}
	for _, image := range []string{firstImage, secondImage, "v1:latest"} {
		options.Aliases = append(options.Aliases, "docker.io/library/"+image)
	}
	return options
}

// needsKind skips a test that needs real kubelets, except on kind.
func needsKind(t *testing.T) {
	t.Helper()
	if !onKind() {
		t.Skip("It needs real pods, on kind: make e2e")
	}
}

// exec runs a command in the workload's first pod on a spoke.
func (w workload) exec(spoke string, command ...string) (string, error) {
	w.env.Helper()
	args := []string{"exec", "--context", spoke, "--namespace", w.env.ns, w.pods(spoke)[0].Name, "--"}
	return w.env.fleet.Kubectl(w.env.ctx, "", append(args, command...)...)
}
