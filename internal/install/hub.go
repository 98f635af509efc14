package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/names"
)

// HubOptions are the choices of an installation.
type HubOptions struct {
	// Image replaces the one that the hub has, which at first is the one in deploy/hub.
	Image string
	// Progress, if set, gets a line for each step.
	Progress io.Writer
}

// Hub installs or upgrades the hub. When it returns, Flotilla's API is served; WaitHub waits for
// the controller too.
func Hub(ctx context.Context, hub *rest.Config, options HubOptions) error {
	if err := validateImage(options.Image); err != nil {
		return err
	}
	ctx, cancel := bounded(ctx)
	defer cancel()
	c, err := connect(hub)
	if err != nil {
		return err
	}
	say(options.Progress, "Applying the hub's CRDs, roles and Deployment to %s", hub.Host)
	image, err := c.apply(ctx, deploy.Hub, settings{image: options.Image})
	if err != nil {
		return err
	}
	say(options.Progress, "Applied, with image %s", image)
	return nil
}

// WaitHub waits until the hub's Deployment has rolled out, and otherwise says what holds it up.
func WaitHub(ctx context.Context, hub *rest.Config) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	c, err := connect(hub)
	if err != nil {
		return err
	}
	deployments := c.dynamic.Resource(appsv1.SchemeGroupVersion.WithResource("deployments")).Namespace(names.HubNamespace)
	err = await(ctx, deployments, names.Hub, rolledOut)
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	ctx, cancel = afterDeadline(ctx)
	defer cancel()
	if trouble := c.trouble(ctx, hubComponent); trouble != nil {
		return fmt.Errorf("timed out waiting for the hub: %w", trouble)
	}
	return nil
}

// validateImage catches what the API server accepts in a Deployment and then refuses in its pods.
func validateImage(image string) error {
	if strings.ContainsFunc(image, unicode.IsSpace) {
		return fmt.Errorf("invalid image %q: it must not contain white space", image)
	}
	return nil
}
