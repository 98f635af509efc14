package metricsapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"

	"github.com/flotilla-fleet/flotilla/test/fleet"
)

const (
	group = "metrics.k8s.io"

	registration = `{apiVersion: v1, kind: Service, metadata: {name: metrics-server, namespace: kube-system}, spec: {type: ExternalName, externalName: 127.0.0.1}}
---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: %[1]s.%[2]s}, spec: {group: %[2]s, version: %[1]s,
  groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: kube-system, name: metrics-server, port: %[3]d}}}`
)

// StopFunc takes the API away from its spoke.
type StopFunc func(context.Context) error

// register has a spoke's API server pass one version of the API to a port on loopback, and returns once it does.
// The server behind that port is closed on a failure, and by the StopFunc.
func register(ctx context.Context, f *fleet.Fleet, spoke *fleet.Spoke, version string, port int, closeServer func()) (StopFunc, error) {
	manifest := fmt.Sprintf("---\n"+registration, version, group, port)
	stop := func(ctx context.Context) error {
		defer closeServer()
		_, err := f.Kubectl(ctx, manifest, "delete", "--context", spoke.Name, "--ignore-not-found", "-f", "-")
		return err
	}
	_, err := f.Kubectl(ctx, manifest, "create", "--context", spoke.Name, "--validate=false", "-f", "-")
	if err == nil {
		err = awaitServed(ctx, spoke, version)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("serving %s on %s: %w", group, spoke.Name, err), stop(ctx))
	}
	return stop, nil
}

func awaitServed(ctx context.Context, spoke *fleet.Spoke, version string) error {
	api, err := discovery.NewDiscoveryClientForConfig(spoke.Config)
	if err != nil {
		return err
	}
	var last error
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		last = api.RESTClient().Get().AbsPath("apis", group, version).MaxRetries(0).Do(ctx).Error()
		return last == nil, nil
	})
	return errors.Join(err, last)
}

// listen starts a TLS server on loopback.
func listen(handler http.Handler) (server *httptest.Server, port int) {
	server = httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = stdlog.New(io.Discard, "", 0)
	server.StartTLS()
	return server, int(netip.MustParseAddrPort(server.Listener.Addr().String()).Port())
}
