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

// transcript is output that is read while it is written.
type transcript struct {
	mu     sync.Mutex
	unread string
}

func (o *transcript) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unread += string(p)
	return len(p), nil
}

// next waits for a phrase, and discards all up to its end.
func (o *transcript) next(t *testing.T, phrase string) {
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

// relayed returns a link to the hub that can be cut, and a kubeconfig that uses it, in namespace team.
func relayed(t *testing.T) (*loopback.Relay, string) {
	t.Helper()
	link, err := loopback.NewRelay(strings.TrimPrefix(hub.Config.Host, "https://"))
	must(t, err)
	t.Cleanup(link.Close)
	config, kubeconfig := rest.CopyConfig(hub.Config), filepath.Join(t.TempDir(), "config")
	config.Host = "https://" + link.Address()
	must(t, controlplane.WriteKubeconfig(kubeconfig, controlplane.Context{Name: "hub", Namespace: "team", Config: config}))
	return link, kubeconfig
}

func TestWatchOutlivesTheLink(t *testing.T) {
	link, kubeconfig := relayed(t)
	ctx, interrupt := context.WithCancel(t.Context())
	out, code := &transcript{}, make(chan int, 1)
	go func() {
		code <- cli.Run(ctx, []string{"status", "-w", "--kubeconfig", kubeconfig}, genericiooptions.IOStreams{Out: out, ErrOut: out})
	}()
	out.next(t, "No workloads in namespace team")
	ci := runner(t, "team", "ci", statusOf("Progressing", "Waiting.", share("eu-1", 1, 2, "Progressing")))
	out.next(t, "1/2")

	link.Cut()
	out.next(t, "Check that the cluster is up")
	must(t, patchStatus(ctx, ci, statusOf("Ready", "", share("eu-1", 2, 2, "Ready"))))
	must(t, link.Heal())
	out.next(t, "2/2")
	must(t, admin.Delete(ctx, ci))
	out.next(t, "No workloads")

	interrupt()
	if got := <-code; got != 0 {
		t.Errorf("exited with %d", got)
	}
}
