// Package spoketest runs the agent's controllers against a bare API server, with the agent's shipped RBAC and no hub.
package spoketest

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
)

// Env is one API server with the agent's manifests installed. It stops when the test ends.
type Env struct {
	// Admin has every right.
	Admin client.Client
	// Manager has no controllers, and isn't started.
	Manager mcmanager.Manager

	t        *testing.T
	config   *rest.Config
	provider *provider.Provider
	running  sync.WaitGroup
}

// Start starts an Env whose provider uses clk.
func Start(t *testing.T, clk clock.PassiveClock) *Env {
	t.Helper()
	e := &Env{t: t, provider: provider.New(clk)}
	server, err := controlplane.StartAPIServer(t.Context(), controlplane.Options{Progress: t.Output()})
	e.Must(err)
	t.Cleanup(func() {
		e.running.Wait()
		e.Must(server.Stop())
	})
	e.Admin, err = client.New(process.Config(server.Config, "test"), client.Options{Scheme: process.Scheme})
	e.Must(err)
	objects, err := deploy.Spoke.Objects()
	e.Must(err)
	for _, object := range objects {
		e.Must(e.Admin.Create(t.Context(), object))
	}
	e.config, err = server.ServiceAccountConfig(t.Context(), names.AgentNamespace, names.Agent)
	e.Must(err)
	local, err := process.NewManager(e.config, process.Identity{Name: names.Agent, Logger: logr.Discard()}, manager.Options{})
	e.Must(err)
	e.Manager, err = mcmanager.WithMultiCluster(local, e.provider)
	e.Must(err)
	return e
}

// StartManager runs the controllers that have been added to Manager.
func (e *Env) StartManager() {
	e.running.Go(func() {
		if err := e.Manager.Start(e.t.Context()); err != nil {
			e.t.Error(err)
		}
	})
}

// Connect serves the API server as a spoke of that name, and returns its first connection.
func (e *Env) Connect(name multicluster.ClusterName) *provider.Spoke {
	e.t.Helper()
	e.running.Go(func() {
		e.provider.Serve(logr.NewContext(e.t.Context(), logr.Discard()), e.Manager, provider.Config{
			Name: name, Program: names.Agent, Spoke: provider.StaticCredentials(credentials.ClientConfig{Config: e.config}),
			Hub: func(context.Context, context.CancelCauseFunc) (credentials.ClientConfig, error) {
				return credentials.ClientConfig{}, errors.New("there is no hub")
			},
		})
	})
	var spoke *provider.Spoke
	e.Eventually("the spoke is connected", func() bool {
		spoke, _ = provider.GetCluster[*provider.Spoke](e.t.Context(), e.Manager, name)
		return spoke != nil
	})
	return spoke
}

// AwaitCached waits until the spoke's cache shows the version of obj that the API server returned.
func (e *Env) AwaitCached(spoke *provider.Spoke, obj client.Object) {
	e.t.Helper()
	cached, _ := obj.DeepCopyObject().(client.Object)
	e.Eventually("the cache shows "+obj.GetName(), func() bool {
		err := spoke.Cache.Get(e.t.Context(), client.ObjectKeyFromObject(obj), cached)
		return err == nil && cached.GetResourceVersion() == obj.GetResourceVersion()
	})
}

// Must fails the test on an error.
func (e *Env) Must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

// Eventually fails the test unless condition becomes true within a minute.
func (e *Env) Eventually(what string, condition func() bool) {
	e.t.Helper()
	err := wait.PollUntilContextTimeout(e.t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return condition(), nil })
	if err != nil {
		e.t.Fatalf("waiting until %s: %v", what, err)
	}
}
