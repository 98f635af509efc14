package cli

import (
	"fmt"
	"math"
	"net"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/cli/ui"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

func init() { register(uiCommand) }

func uiCommand(a *app) *cobra.Command {
	var port int
	cmd := &cobra.Command{
		Use:     "ui",
		GroupID: groupInspect,
		Short:   "Show the fleet in a browser",
		Long: `Serve a live, read-only page of the fleet on 127.0.0.1, until interrupted.

The page shows what your kubeconfig may read: every namespace, or only your own,
or the one that -n names. Its URL holds a token that is new at each launch.
Anyone on this machine who has the URL sees what you see.`,
		Example: `  # The whole fleet
  kubectl flotilla ui

  # One namespace, on a port that "ssh -L 8400:127.0.0.1:8400" forwards
  kubectl flotilla ui -n team --port 8400`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if port < 0 || port > math.MaxUint16 {
				return usageErrorf("--port must be from 0 to %d", math.MaxUint16)
			}
			namespace, err := a.namespace()
			if err != nil {
				return err
			}
			config, err := a.hubConfig()
			if err != nil {
				return err
			}
			ctx := cmd.Context()
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp4", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
			if err != nil {
				return fmt.Errorf("%w\nChoose another --port, or leave it out to get a free one", err)
			}
			defer listener.Close()
			source, err := ui.NewHubSource(ctx, config, view.Scope{Namespace: namespace, All: *a.kube.Namespace == ""})
			if err != nil {
				return err
			}
			server := ui.NewServer(source, listener, a.hubIdentity(config.Host))
			// Not through printLinef, which would wrap the URL.
			if _, err := fmt.Fprintln(a.Out, server.URL()); err != nil {
				return err
			}
			printLinef(a.ErrOut, "Open that URL in a browser, and keep it to yourself. Ctrl-C stops the page.")
			return server.Serve(ctx)
		},
	}
	cmd.Flags().IntVar(&port, "port", 0, "The `port` on 127.0.0.1 to serve on; 0 picks a free one")
	completeFlag(cmd, "port", cobra.NoFileCompletions)
	return cmd
}

// hubIdentity names the hub, and gives the flags that take another command to the same hub as the same user.
// The context is always among them, since the current one may change while the page is open. Secrets never are.
func (a *app) hubIdentity(host string) ui.Hub {
	context := *a.kube.Context
	if raw, err := a.kube.ToRawKubeConfigLoader().RawConfig(); err == nil && context == "" {
		context = raw.CurrentContext
	}
	hub := ui.Hub{Name: context}
	if context == "" || *a.kube.APIServer != "" || *a.kube.ClusterName != "" {
		hub.Name = host
	}
	add := func(flag, value string) {
		if value != "" {
			hub.Flags = append(hub.Flags, "--"+flag+"="+value)
		}
	}
	// A command may be pasted in another directory.
	if path, err := filepath.Abs(*a.kube.KubeConfig); err == nil && *a.kube.KubeConfig != "" {
		add("kubeconfig", path)
	}
	add("context", context)
	add("cluster", *a.kube.ClusterName)
	add("server", *a.kube.APIServer)
	add("user", *a.kube.AuthInfoName)
	add("as", *a.kube.Impersonate)
	for _, group := range *a.kube.ImpersonateGroup {
		add("as-group", group)
	}
	return hub
}
