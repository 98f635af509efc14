package fleet

import (
	"context"
	"fmt"
	"syscall"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
)

// Cluster is an administrator's view of the hub or a spoke.
type Cluster struct {
	Name   string
	Config *rest.Config
	// Client is uncached. It knows the built-in kinds, CRDs and Flotilla's.
	Client client.WithWatch
	// Audit is nil unless Options.Audit was set.
	Audit *audit.Log

	plane *controlplane.Cluster
}

func (c *Cluster) boot(ctx context.Context, opts controlplane.Options) (err error) {
	if c.plane, err = controlplane.Start(ctx, opts); err != nil {
		return err
	}
	c.Config, c.Audit = c.plane.Config, c.plane.Audit

	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return fmt.Errorf("registering kinds: %w", err)
	}
	if c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme}); err != nil {
		return fmt.Errorf("making a client for %s: %w", c.Name, err)
	}
	return nil
}

// PauseAPIServer makes every call to the cluster hang, the test's own included, until ResumeAPIServer.
func (c *Cluster) PauseAPIServer() error { return c.plane.APIServer.Signal(syscall.SIGSTOP) }

// ResumeAPIServer undoes PauseAPIServer.
func (c *Cluster) ResumeAPIServer() error { return c.plane.APIServer.Signal(syscall.SIGCONT) }
