package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/test/fleet/cmd/internal/demo"
)

const (
	// placed marks a fleet whose examples turned Ready, so that a second run leaves the user's edits alone.
	placed = demo.State + "/examples.placed"

	kubectlTimeout = 5 * time.Minute
)

const aboutProcesses = `
The clusters are real Kubernetes control planes, and the hub and agents are the real programs.
Only the nodes are simulated, so no container runs. An image whose name contains "missing" fails
to pull, and one that contains "crashing" crash-loops.
`

const aboutKind = `
The clusters are kind's, and the hub and agents run in pods, from the image that "make image" builds.
The examples' images are names for a small web server that stands in for them.
`

const guide = `
Try:
  export KUBECONFIG=%s PATH=%s:"$PATH"
  kubectl flotilla ui            # the fleet in a browser
  kubectl get flotilla
  kubectl describe runners
  kubectl --context eu-1 get pods -n demo
  make demo-cut CLUSTER=eu-1     # break one agent's link to the hub
  make demo-heal CLUSTER=eu-1    # restore it
  make demo-down                 # stop everything

Logs are in %s.
`

func up(ctx context.Context, root string) error {
	keeper, err := demo.Holder()
	if err != nil {
		return err
	}
	if keeper == 0 {
		if err := startKeeper(ctx); err != nil {
			return err
		}
	} else {
		if err := call(ctx, demo.Request{Action: demo.Check}); err != nil {
			return fmt.Errorf("%w\nTo start afresh: make demo-down demo", err)
		}
		fmt.Println("The demo is already running. To start afresh, with the current code: make demo-down demo")
	}

	if err := placeExamples(ctx, root); err != nil {
		_ = showFleet(ctx, root) // It may explain the failure, but is not the failure.
		return fmt.Errorf("placing the examples: %w\nThe fleet is still running, with logs in %s. "+
			"To try again: make demo. To stop it: make demo-down", err, demo.Logs)
	}
	if err := showFleet(ctx, root); err != nil {
		return err
	}
	if demo.OnKind() {
		fmt.Print(aboutKind)
	} else {
		fmt.Print(aboutProcesses)
	}
	fmt.Printf(guide, shellQuote(filepath.Join(root, demo.Kubeconfig)), shellQuote(filepath.Join(root, demo.Bin)), demo.Logs)
	return nil
}

func placeExamples(ctx context.Context, root string) error {
	if _, err := os.Stat(placed); err == nil {
		return nil
	}
	fmt.Printf("Applying examples/ in namespace %s\n", demo.Namespace)
	namespace := "{apiVersion: v1, kind: Namespace, metadata: {name: " + demo.Namespace + "}}"
	if err := kubectl(ctx, root, "---\n"+namespace, "apply", "-f", "-"); err != nil {
		return err
	}
	if err := kubectl(ctx, root, "", "apply", "-n", demo.Namespace, "-f", "examples"); err != nil {
		return err
	}
	if err := kubectl(ctx, root, "", "wait", "-n", demo.Namespace, "--for=condition=Ready", "--timeout=2m", "--all", workloadResources()); err != nil {
		return err
	}
	if err := awaitCount(ctx, root); err != nil {
		return err
	}
	return os.WriteFile(placed, nil, 0o600)
}

// awaitCount waits until the ResourceBundleState has seen every pod, which may be a second after the workloads.
func awaitCount(ctx context.Context, root string) error {
	var counts strings.Builder
	if err := kubectlTo(ctx, &counts, root, "", "get", "-n", demo.Namespace, workloadResources(), "-o", "jsonpath={.items[*].status.readyReplicas}"); err != nil {
		return err
	}
	var pods int
	for count := range strings.FieldsSeq(counts.String()) {
		n, err := strconv.Atoi(count)
		if err != nil {
			return err
		}
		pods += n
	}
	return kubectl(ctx, root, "", "wait", "-n", demo.Namespace, fmt.Sprint("--for=jsonpath={.status.readyPodCount}=", pods), "--timeout=1m", "resourcebundlestate/everything")
}

func showFleet(ctx context.Context, root string) error {
	for _, args := range [][]string{{"flotilla", "clusters"}, {"flotilla", "status", "-n", demo.Namespace}} {
		fmt.Printf("\n$ kubectl %s\n", strings.Join(args, " "))
		if err := kubectl(ctx, root, "", args...); err != nil {
			return err
		}
	}
	return nil
}

func kubectl(ctx context.Context, root, stdin string, args ...string) error {
	return kubectlTo(ctx, os.Stdout, root, stdin, args...)
}

func kubectlTo(ctx context.Context, out io.Writer, root, stdin string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, kubectlTimeout)
	defer cancel()
	bin := filepath.Join(root, demo.Bin)
	// The user may have switched the current context since the demo started.
	cmd := exec.CommandContext(ctx, filepath.Join(bin, "kubectl"), append(args, "--context=hub")...)
	cmd.Env = append(os.Environ(),
		"KUBECONFIG="+filepath.Join(root, demo.Kubeconfig),
		"PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"),
		"KUBECACHEDIR="+filepath.Join(root, demo.State, "kubectl.cache"),
		"KUBERC=off",
	)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), out, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("kubectl %s: %w", strings.Join(args, " "), err)
	}
	return nil
}

func shellQuote(s string) string {
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// workloadResources lists every kind of workload, as kubectl takes them.
func workloadResources() string {
	var plurals []string
	for _, kind := range kinds.All() {
		plurals = append(plurals, kind.Plural)
	}
	return strings.Join(plurals, ",")
}
