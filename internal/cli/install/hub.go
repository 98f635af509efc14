package install

import (
	"context"
	"io"

	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/deploy"
)

// HubOptions configure an installation.
type HubOptions struct {
	// Image is the hub's image. The default is this release's, unless the hub runs an image from another repository.
	Image string
	// OCM, if set, turns the hub's Open Cluster Management controller on or off.
	OCM *bool
	// Progress, if set, gets a line for each step.
	Progress io.Writer
}

// Validate checks what can be checked without a cluster.
func (o HubOptions) Validate() error { return validateImage(o.Image) }

// Hub installs or upgrades the hub. When it returns, Flotilla's API is served; WaitHub waits for
// the controller too.
func Hub(ctx context.Context, hub *rest.Config, options HubOptions) error {
	if err := options.Validate(); err != nil {
		return err
	}
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	c, err := connect(hub)
	if err != nil {
		return err
	}
	if err := c.awaitRevokedTokens(ctx, options.Progress, deploy.Hub); err != nil {
		return err
	}
	progressf(options.Progress, "Applying the hub's CRDs, roles and Deployment to %s", hub.Host)
	image, err := c.apply(ctx, deploy.Hub, settings{image: options.Image, ocm: options.OCM})
	if err != nil {
		return err
	}
	progressf(options.Progress, "Applied, with image %s", image)
	return nil
}
