// Command demo is behind "make demo" and its siblings. It imports only the standard library, so that
// it starts at once, and can stop the demo even while the rest of the checkout doesn't compile.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/fleet/cmd/internal/demo"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	root, err := binaries.Root()
	if err != nil {
		return err
	}
	if err := os.Chdir(root); err != nil {
		return err
	}
	switch {
	case len(args) == 1 && args[0] == "up":
		return up(ctx, root)
	case len(args) == 1 && args[0] == "down":
		return down(ctx)
	case len(args) == 2 && args[0] == "cut":
		return changeLink(ctx, demo.Cut, args[1],
			"%[1]s can't reach the hub. Its pods keep running, and within ten seconds the hub calls it Silent:\n"+
				"  kubectl flotilla status\n  make demo-heal CLUSTER=%[1]s\n")
	case len(args) == 2 && args[0] == "heal":
		return changeLink(ctx, demo.Heal, args[1], "%s can reach the hub. To see it return:\n  kubectl get remoteclusters --watch\n")
	}
	return errors.New("usage: demo up | down | cut CLUSTER | heal CLUSTER")
}

func changeLink(ctx context.Context, action demo.Action, cluster, success string) error {
	if cluster == "" {
		return fmt.Errorf("name a spoke, as in: make demo-%s CLUSTER=eu-1", action)
	}
	keeper, err := demo.Holder()
	if err != nil {
		return err
	}
	if keeper == 0 {
		return errors.New("the demo is not running; start it with: make demo")
	}
	if err := call(ctx, demo.Request{Action: action, Cluster: cluster}); err != nil {
		return err
	}
	fmt.Printf(success, cluster)
	return nil
}

func call(ctx context.Context, request demo.Request) error {
	err := demo.Call(ctx, request)
	if errors.Is(err, demo.ErrNoAnswer) {
		return fmt.Errorf("%w\nIt may still be starting", err)
	}
	return err
}
