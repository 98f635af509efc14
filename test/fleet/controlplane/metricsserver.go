package controlplane

import (
	"context"
	"errors"
	"net"
	"strconv"

	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/fleet/loopback"
)

// StartMetricsServer runs the real metrics-server until stop, or until the cluster halts. It scrapes every node at
// kubeletPort on loopback. The caller registers the returned port with an APIService.
func (c *Cluster) StartMetricsServer(ctx context.Context, kubeletPort int) (port int, stop func(), err error) {
	program, err := binaries.EnsureMetricsServer(ctx, c.opts.Progress)
	if err != nil {
		return 0, nil, err
	}
	reserved, err := loopback.Reserve()
	if err != nil {
		return 0, nil, err
	}
	c.mu.Lock()
	server, err := c.run(program,
		"--bind-address=127.0.0.1", "--secure-port="+strconv.Itoa(reserved.Number),
		"--tls-cert-file="+c.file(serverCert), "--tls-private-key-file="+c.file(serverKey),
		"--kubeconfig="+c.Kubeconfig, "--authentication-kubeconfig="+c.Kubeconfig, "--authorization-kubeconfig="+c.Kubeconfig,
		"--kubelet-preferred-address-types=InternalIP", "--kubelet-port="+strconv.Itoa(kubeletPort), "--kubelet-insecure-tls",
		// As in the manifest of its release.
		"--metric-resolution=15s",
	)
	c.mu.Unlock()
	if err != nil {
		reserved.Close()
		return 0, nil, err
	}
	stop = func() {
		server.Kill()
		reserved.Close()
	}
	err = server.WaitUntil(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", reserved.Address())
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		stop()
		return 0, nil, errors.Join(errors.New("starting metrics-server"), err)
	}
	return reserved.Number, stop, nil
}
