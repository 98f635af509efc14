package controlplane

import (
	"context"
	"slices"
)

// FirstCA is the certificate of the CA that the cluster starts with.
func (c *Cluster) FirstCA() []byte { return c.authority.certPEM }

// NextCA is the certificate of the CA that ServeUnderNextCA switches to.
func (c *Cluster) NextCA() []byte { return c.nextAuthority.certPEM }

// PublishCAs restarts the controller manager, which then puts these certificates in each namespace's kube-root-ca.crt.
func (c *Cluster) PublishCAs(certificates ...[]byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.manager.Kill()
	if err := c.writeFiles(map[string][]byte{publishedCA: slices.Concat(certificates...)}); err != nil {
		return err
	}
	return c.startControllerManager()
}

// ServeUnderNextCA restarts the cluster with an API server whose certificate only NextCA verifies.
func (c *Cluster) ServeUnderNextCA(ctx context.Context) error {
	return c.reboot("rotating the CA of", func() error {
		server, err := c.nextAuthority.issue("server")
		if err != nil {
			return err
		}
		if err := c.writeFiles(map[string][]byte{apiCert: server.certPEM, apiKey: server.keyPEM}); err != nil {
			return err
		}
		return c.boot(ctx, nil)
	})
}
