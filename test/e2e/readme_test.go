package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

const checkout = "../.."

var (
	shellBlock = regexp.MustCompile("(?ms)^```(sh|console)\n(.*?)^```")
	linkTarget = regexp.MustCompile(`^make demo-(cut|heal) CLUSTER=(\S+)$`)
)

// readmeUser types the README's commands, with a test fleet in place of the demo's.
type readmeUser struct {
	*testEnv
	kubeconfig string
}

// The test is exclusive, because the README drains and cuts clusters.
func TestTheReadmesCommandsWork(t *testing.T) {
	u := readmeUser{newExclusiveEnv(t, silenceQueue), filepath.Join(t.TempDir(), "kubeconfig")}
	// Shares that tie are decided by a hash of the namespace, so it must be the demo's.
	u.ns = "demo"
	u.apply("{apiVersion: v1, kind: Namespace, metadata: {name: demo}}")
	u.Must(controlplane.WriteKubeconfig(u.kubeconfig, controlplane.Context{Name: fleet.HubName, Namespace: u.ns, Config: u.fleet.Hub.Config}))
	t.Cleanup(func() {
		for _, spoke := range u.fleet.SpokeNames() {
			u.plugin("uncordon", spoke)
		}
	})

	readme, err := os.ReadFile(filepath.Join(checkout, "README.md"))
	u.Must(err)
	blocks := shellBlock.FindAllStringSubmatch(string(readme), -1)
	if len(blocks) == 0 {
		t.Fatal("found no commands")
	}
	for _, block := range blocks {
		if block[1] == "console" {
			u.compare(block[2])
			continue
		}
		for line := range strings.Lines(block[2]) {
			line, _, _ = strings.Cut(line, "#")
			u.enter(strings.TrimSpace(line))
		}
	}
}

// compare waits until each command of a transcript prints what follows it there.
func (u readmeUser) compare(transcript string) {
	for _, exchange := range strings.Split("\n"+transcript, "\n$ ")[1:] {
		line, want, _ := strings.Cut(exchange, "\n")
		u.Eventually(line+" prints what the README shows", func() error {
			got, err := u.run(line)
			if err != nil {
				return err
			}
			return check.Equal(strings.TrimSpace(got), strings.TrimSpace(want))
		})
	}
}

func (u readmeUser) enter(line string) {
	switch link := linkTarget.FindStringSubmatch(line); {
	case line == "" || strings.HasPrefix(line, "export KUBECONFIG="):
	case strings.HasPrefix(line, "kubectl "):
		out, err := u.run(line)
		u.Must(err)
		u.Logf("$ %s\n%s", line, out)
	case strings.HasPrefix(line, "make "):
		// A second fleet, or the tests within themselves, would cost too much. The target must exist, and this fleet does its part.
		if out, err := exec.CommandContext(u.ctx, "make", "--dry-run", "-C", checkout, strings.Fields(line)[1]).CombinedOutput(); err != nil {
			u.Fatalf("%s: %v: %s", line, err, out)
		}
		switch {
		case line == "make demo":
			u.enter("kubectl apply -f examples")
		case link != nil && link[1] == "cut":
			u.cut(link[2])
			u.awaitSilent(link[2])
		case link != nil:
			u.heal(link[2])
		}
	default:
		u.Fatalf("this test can't run the README's %q", line)
	}
}

func (u readmeUser) run(line string) (string, error) {
	// A drain with nowhere to go would wait for longer than the tests may run.
	ctx, cancel := context.WithTimeout(u.ctx, 2*waitTimeout)
	defer cancel()
	cmd := u.fleet.KubectlCommand(ctx, strings.Fields(line)[1:]...)
	cmd.Dir, cmd.Env = checkout, append(cmd.Env, "KUBECONFIG="+u.kubeconfig)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", line, err, out)
	}
	return string(out), nil
}
