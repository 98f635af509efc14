package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
)

// spokeFlags select the spoke, for a command that also talks to the hub.
type spokeFlags struct {
	context, kubeconfig string
}

func (s *spokeFlags) addTo(a *app, cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.context, "spoke-context", "", "The spoke's `context`")
	cmd.Flags().StringVar(&s.kubeconfig, "spoke-kubeconfig", "", "The spoke's kubeconfig `file`, if not the hub's")
	completeFlag(cmd, "spoke-context", completeContexts(func() *genericclioptions.ConfigFlags { return s.kube(a) }))
}

// kube returns the spoke's kubeconfig flags. It ignores --server, --token and the like, which are meant for the hub.
func (s *spokeFlags) kube(a *app) *genericclioptions.ConfigFlags {
	flags := genericclioptions.NewConfigFlags(false)
	flags.Context, flags.KubeConfig, flags.Timeout = &s.context, new(cmp.Or(s.kubeconfig, *a.kube.KubeConfig)), a.kube.Timeout
	return flags
}

func (s *spokeFlags) config(a *app) (*rest.Config, error) {
	if s.context == "" && s.kubeconfig == "" {
		return nil, usageErrorf("say which cluster is the spoke, with --spoke-context or --spoke-kubeconfig")
	}
	config, err := a.configFrom(s.kube(a))
	if errors.Is(err, errNoCluster) {
		return nil, usageErrorf("the spoke's kubeconfig has no current context: give --spoke-context")
	}
	if err != nil {
		return nil, fmt.Errorf("for the spoke: %w", err)
	}
	return config, nil
}
