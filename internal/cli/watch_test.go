package cli_test

import (
	"context"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/internal/cli"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
	"github.com/flotilla-fleet/flotilla/test/fleet/loopback"
)

// liveOutput is output that is read while it is written.
type liveOutput struct {
	mu     sync.Mutex
	unread string
}

func (o *liveOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unread += string(p)
	return len(p), nil
}

// waitFor waits for a phrase, and discards the output up to the end of the phrase.
func (o *liveOutput) waitFor(t *testing.T, phrase string) {
	t.Helper()
	eventually(t, phrase, func() bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		_, after, found := strings.Cut(o.unread, phrase)
		if found {
			o.unread = after
		}
		return found
	})
}

// relayToHub returns a relay to the hub that can be cut, and a kubeconfig for namespace team that uses the relay.
func relayToHub(t *testing.T) (*loopback.Relay, string) {
	t.Helper()
	relay, err := loopback.NewRelay(strings.TrimPrefix(hub.Config.Host, "https://"))
	must(t, err)
	t.Cleanup(relay.Close)
	config, kubeconfig := rest.CopyConfig(hub.Config), filepath.Join(t.TempDir(), "config")
	config.Host = "https://" + relay.Address()
	must(t, controlplane.WriteKubeconfig(kubeconfig, controlplane.Context{Name: "hub", Namespace: "team", Config: config}))
	return relay, kubeconfig
}

func TestWatchSurvivesALostConnection(t *testing.T) {
	relay, kubeconfig := relayToHub(t)
	ctx, interrupt := context.WithCancel(t.Context())
	out, code := &liveOutput{}, make(chan int, 1)
	go func() {
		code <- cli.Run(ctx, []string{"status", "-w", "--kubeconfig", kubeconfig}, genericiooptions.IOStreams{Out: out, ErrOut: out})
	}()
	out.waitFor(t, "No workloads in namespace team")
	ci := createRunner(t, "team", "ci", statusOf("Progressing", "Waiting.", share("eu-1", 1, 2, "Progressing")))
	out.waitFor(t, "1/2")

	relay.Cut()
	out.waitFor(t, "Check that the cluster is up")
	must(t, patchStatus(ctx, ci, statusOf("Ready", "", share("eu-1", 2, 2, "Ready"))))
	must(t, relay.Heal())
	out.waitFor(t, "2/2")
	must(t, admin.Delete(ctx, ci))
	out.waitFor(t, "No workloads")

	interrupt()
	if got := <-code; got != 0 {
		t.Errorf("exited with %d", got)
	}
}
