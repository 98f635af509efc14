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

// hubConfig is the cluster that kubectl would talk to.
func (a *app) hubConfig() (*rest.Config, error) { return a.configFrom(a.kube) }

// hub is for reading.
func (a *app) hub() (*read.Hub, error) {
	config, err := a.hubConfig()
	if err != nil {
		return nil, err
	}
	return read.New(config)
}

// editor is for writing.
func (a *app) editor() (*edit.Hub, error) {
	config, err := a.hubConfig()
	if err != nil {
		return nil, err
	}
	return edit.New(config)
}

// namespace is -n, or else the context's.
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
	// With nothing to go on, the loader falls back to an address that no cluster has served for years.
	if config.Host == clientcmd.ClusterDefaults.Server && config.Host != *flags.APIServer && !namesServer(flags, config.Host) {
		return nil, errNoCluster
	}
	config.UserAgent = "kubectl-flotilla/" + version.String()
	config.WarningHandlerWithContext = warner{a}
	return config, nil
}

func namesServer(flags *genericclioptions.ConfigFlags, server string) bool {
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

// warner passes on an API server's warnings.
type warner struct{ *app }

// HandleWarningHeaderWithContext implements rest.WarningHandlerWithContext.
func (w warner) HandleWarningHeaderWithContext(_ context.Context, _ int, _, message string) {
	sayf(w.ErrOut, "Warning: %s", text.Line(message, v1alpha1.MaxMessageLength))
}
