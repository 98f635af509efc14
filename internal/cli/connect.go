package cli

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/edit"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/version"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// hubConfig returns the config of the cluster that kubectl would use.
func (a *app) hubConfig() (*rest.Config, error) { return a.configFrom(a.kube) }

// reader returns a client that lists and watches objects at the hub.
func (a *app) reader() (*read.Hub, error) {
	config, err := a.hubConfig()
	if err != nil {
		return nil, err
	}
	return read.New(config)
}

// writer returns a client that edits objects at the hub.
func (a *app) writer() (*edit.Hub, error) {
	config, err := a.hubConfig()
	if err != nil {
		return nil, err
	}
	return edit.New(config)
}

// namespace returns the value of -n, or else the context's namespace.
func (a *app) namespace() (string, error) {
	if given := *a.kube.Namespace; given != "" && len(validation.IsDNS1123Label(given)) > 0 {
		return "", usageErrorf("invalid namespace %q: use lower-case letters, digits and hyphens", given)
	}
	namespace, _, err := a.kube.ToRawKubeConfigLoader().Namespace()
	return namespace, kubeconfigError(err)
}

var errNoCluster = errors.New("no cluster is chosen: set KUBECONFIG or give --kubeconfig, and choose the hub with --context")

func (a *app) configFrom(flags *genericclioptions.ConfigFlags) (*rest.Config, error) {
	config, err := flags.ToRESTConfig()
	if err != nil {
		return nil, kubeconfigError(err)
	}
	// With an empty kubeconfig, client-go falls back to localhost:8080, where no current cluster listens.
	if config.Host == clientcmd.ClusterDefaults.Server && config.Host != *flags.APIServer && !kubeconfigHasServer(flags, config.Host) {
		return nil, errNoCluster
	}
	config.UserAgent = "kubectl-flotilla/" + version.String()
	config.WarningHandlerWithContext = warningPrinter{a}
	return config, nil
}

func kubeconfigHasServer(flags *genericclioptions.ConfigFlags, server string) bool {
	raw, _ := flags.ToRawKubeConfigLoader().RawConfig()
	for _, cluster := range raw.Clusters {
		if cluster.Server == server {
			return true
		}
	}
	return false
}

func kubeconfigError(err error) error {
	switch {
	case err == nil:
		return nil
	case clientcmd.IsEmptyConfig(err):
		return errNoCluster
	default:
		return fmt.Errorf("reading the kubeconfig: %w\n\"kubectl config get-contexts\" lists the contexts", err)
	}
}

// warningPrinter prints an API server's warnings on standard error.
type warningPrinter struct{ *app }

// HandleWarningHeaderWithContext implements rest.WarningHandlerWithContext.
func (w warningPrinter) HandleWarningHeaderWithContext(_ context.Context, _ int, _, message string) {
	printLinef(w.ErrOut, "Warning: %s", text.Line(message, v1alpha1.MaxMessageLength))
}
