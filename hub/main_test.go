package hub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
)

// apiServer is a bare API server with the hub's shipped manifests. All tests of the package share it.
var apiServer *controlplane.Cluster

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	ctx := context.Background()
	var err error
	if apiServer, err = controlplane.StartAPIServer(ctx, controlplane.Options{Name: "hub", Progress: os.Stderr}); err == nil {
		if err = install.Hub(ctx, apiServer.Config, install.HubOptions{}); err == nil {
			m.Run()
		}
		err = errors.Join(err, apiServer.Stop())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
