package fleet

import (
	"context"
	"fmt"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
	"github.com/flotilla-fleet/flotilla/test/fleet/kind"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
)

// Cluster is an administrator's view of the hub or a spoke. Its fields stay valid through every fault.
type Cluster struct {
	Name   string
	Config *rest.Config
	// Client is uncached. It knows the built-in kinds, CRDs and Flotilla's.
	Client client.WithWatch
	// Audit is nil unless Options.Audit was set.
	Audit *audit.Log
	// Gate holds new pods unready.
	Gate *kubelet.Gate
	// PodLogs has the logs of simulated pods. It is nil on kind.
	PodLogs *kubelet.LogServer
	// Node is nil unless the fleet runs on kind.
	Node *kind.Node

	plane *controlplane.Cluster
}

func (c *Cluster) boot(ctx context.Context, opts controlplane.Options) (err error) {
	if c.plane, err = controlplane.Start(ctx, opts); err != nil {
		return err
	}
	c.Config, c.Audit, c.PodLogs = c.plane.Config, c.plane.Audit, c.plane.PodLogs
	if err := c.makeClient(); err != nil {
		return err
	}
	c.Gate = kubelet.NewGate(c.Client)
	return nil
}

func (c *Cluster) makeClient() (err error) {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return fmt.Errorf("registering kinds: %w", err)
	}
	// With no logger of its own, a client prints a stack trace unless the caller has set the global one.
	if c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme, Log: klog.Background()}); err != nil {
		return fmt.Errorf("making a client for %s: %w", c.Name, err)
	}
	return nil
}

// PauseAPIServer makes every call to the cluster hang, the test's own included, until ResumeAPIServer.
// A program that can't renew its lease meanwhile exits: see Program.Revive.
func (c *Cluster) PauseAPIServer(ctx context.Context) error { return c.plane.Pause(ctx) }

// ResumeAPIServer undoes PauseAPIServer.
func (c *Cluster) ResumeAPIServer() error { return c.plane.Resume() }

// PauseScheduler leaves new pods without a node, until StartAPIServer.
func (c *Cluster) PauseScheduler(ctx context.Context) error { return c.plane.PauseScheduler(ctx) }

// PauseControllerManager leaves Deployments and StatefulSets without new pods, until StartAPIServer.
func (c *Cluster) PauseControllerManager(ctx context.Context) error {
	return c.plane.PauseControllerManager(ctx)
}

// StopAPIServer makes the cluster drop its connections and refuse new ones, until StartAPIServer.
func (c *Cluster) StopAPIServer() { c.plane.Halt() }

// StartAPIServer undoes StopAPIServer, and returns once the cluster runs pods again.
func (c *Cluster) StartAPIServer(ctx context.Context) error { return c.plane.Restart(ctx) }

// CAs returns the certificates of the cluster's first CA, and of the one that replaces it in a rotation. Config trusts both.
func (c *Cluster) CAs() (first, next []byte) { return c.plane.FirstCA(), c.plane.NextCA() }

// PublishCAs has the cluster put these certificates in each namespace's kube-root-ca.crt.
func (c *Cluster) PublishCAs(certificates ...[]byte) error {
	return c.plane.PublishCAs(certificates...)
}

// ServeUnderNextCA restarts the cluster with a certificate from its next CA.
func (c *Cluster) ServeUnderNextCA(ctx context.Context) error { return c.plane.ServeUnderNextCA(ctx) }

// StartMetricsServer runs the real metrics-server, for package metricsapi.
func (c *Cluster) StartMetricsServer(ctx context.Context, kubeletPort int) (port int, stop func(), err error) {
	return c.plane.StartMetricsServer(ctx, kubeletPort)
}

// PIDs returns the process IDs of the cluster's etcd and API server.
func (c *Cluster) PIDs() (etcd, apiServer int) { return c.plane.PIDs() }

// ServiceAccountConfig returns a config with only the rights of an existing service account.
func (c *Cluster) ServiceAccountConfig(ctx context.Context, namespace, name string) (*rest.Config, error) {
	return c.plane.ServiceAccountConfig(ctx, namespace, name)
}

// Backdate returns one of the cluster's tokens as if it had been issued that much earlier.
func (c *Cluster) Backdate(token string, by time.Duration) (string, error) {
	return c.plane.Backdate(token, by)
}

// Snapshot copies all that the cluster stores.
func (c *Cluster) Snapshot(ctx context.Context) (controlplane.Snapshot, error) {
	return c.plane.Snapshot(ctx)
}

// RestoreStore takes the cluster back to a snapshot underneath Flotilla's programs, which keep running
// with what they have cached.
func (c *Cluster) RestoreStore(ctx context.Context, snapshot controlplane.Snapshot) error {
	if err := c.plane.Restore(ctx, snapshot); err != nil {
		return err
	}
	return c.Gate.Reinstall(ctx)
}

func (c *Cluster) rebuild(ctx context.Context) error {
	if err := c.plane.Rebuild(ctx); err != nil {
		return err
	}
	return c.Gate.Reinstall(ctx)
}

// err and stop allow for a start that failed before it reached this cluster.
func (c *Cluster) err() error {
	if c.Node != nil {
		return c.podCrashes()
	}
	if c.plane == nil {
		return nil
	}
	return c.plane.Err()
}

func (c *Cluster) stop() error {
	if c.plane == nil {
		return nil
	}
	err := c.plane.Stop()
	if c.Gate != nil {
		c.Gate.Close()
	}
	return err
}
