package connection

import (
	"context"
	"net"
	"net/http"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/flotilla-fleet/flotilla/internal/kube/process"
)

// newTransport returns a transport that shares no socket with any other. When ctx ends, it closes its
// sockets, which also ends every call in flight. It reads cfg's CA file anew, and so follows a rotation.
func newTransport(ctx context.Context, cfg *rest.Config) (http.RoundTripper, error) {
	tlsConfig, err := rest.TLSConfigFor(cfg)
	if err != nil {
		return nil, err
	}
	plain := &net.Dialer{Timeout: process.CallTimeout, KeepAlive: 30 * time.Second}
	dialer := connrotation.NewDialer(func(call context.Context, network, address string) (net.Conn, error) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return plain.DialContext(call, network, address)
	})
	context.AfterFunc(ctx, dialer.CloseAll)
	return rest.HTTPWrappersForConfig(cfg, utilnet.SetTransportDefaults(&http.Transport{
		Proxy: cfg.Proxy, DialContext: dialer.DialContext, TLSClientConfig: tlsConfig, TLSHandshakeTimeout: process.CallTimeout,
	}))
}
