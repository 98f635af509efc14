package controlplane

import (
	"context"
	"net"
	"os"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
)

const (
	caCert     = "ca.crt"
	serverCert = "server.crt"
	serverKey  = "server.key"
	tokenKey   = "tokens.key"
	policyFile = "audit-policy.yaml"

	mastersGroup = "system:masters"
)

func (c *Cluster) startAPIServer(ctx context.Context, disabledPlugins ...string) error {
	if err := c.writeCredentials(); err != nil {
		return err
	}
	etcdURL, err := c.startEtcd(ctx)
	if err != nil {
		return err
	}
	port, err := c.reserve()
	if err != nil {
		return err
	}

	// Simulated nodes are ready at once, and the taint for new ones would take seconds to lift.
	disabledPlugins = append(disabledPlugins, "TaintNodesByCondition")
	args := []string{
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--secure-port=" + strconv.Itoa(port.Number),
		"--endpoint-reconciler-type=none",
		"--tls-cert-file=" + c.file(serverCert),
		"--tls-private-key-file=" + c.file(serverKey),
		"--client-ca-file=" + c.file(caCert),
		"--etcd-servers=" + etcdURL,
		"--etcd-cafile=" + c.file(caCert),
		"--etcd-certfile=" + c.file(serverCert),
		"--etcd-keyfile=" + c.file(serverKey),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + c.file(tokenKey),
		"--service-account-signing-key-file=" + c.file(tokenKey),
		"--service-cluster-ip-range=10.96.0.0/16",
		"--allow-privileged=true",
		"--disable-admission-plugins=" + strings.Join(disabledPlugins, ","),
		"--profiling=false",
	}
	if c.Audit != nil {
		if err := os.WriteFile(c.Audit.Path, nil, 0o600); err != nil {
			return err
		}
		// Rotation would move the entries that marks point at.
		args = append(args, "--audit-policy-file="+c.file(policyFile), "--audit-log-path="+c.Audit.Path, "--audit-log-maxsize=1000000")
	}
	if c.APIServer, err = c.run(c.tools.APIServer, args...); err != nil {
		return err
	}
	if err := c.connect("https://" + port.Address()); err != nil {
		return err
	}
	return c.APIServer.WaitUntil(ctx, c.checkServing)
}

func (c *Cluster) checkServing(ctx context.Context) error {
	if err := c.client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
		return err
	}
	// The built-in namespaces are made in the background, and may come after readiness.
	for _, name := range []string{metav1.NamespaceSystem, metav1.NamespaceDefault} {
		if _, err := c.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// startEtcd demands client certificates, because every user of the machine can reach loopback.
func (c *Cluster) startEtcd(ctx context.Context) (url string, err error) {
	clients, err := c.reserve()
	if err != nil {
		return "", err
	}
	peers, err := c.reserve()
	if err != nil {
		return "", err
	}
	url, peerURL := "https://"+clients.Address(), "https://"+peers.Address()
	args := []string{
		"--data-dir=" + c.file("etcd"),
		"--unsafe-no-fsync",
		"--log-level=warn",
		"--listen-client-urls=" + url,
		"--advertise-client-urls=" + url,
		"--listen-peer-urls=" + peerURL,
		"--initial-advertise-peer-urls=" + peerURL,
		"--initial-cluster=default=" + peerURL,
		"--enable-grpc-gateway=false",
	}
	for _, side := range []string{"--", "--peer-"} {
		args = append(args, side+"client-cert-auth", side+"trusted-ca-file="+c.file(caCert),
			side+"cert-file="+c.file(serverCert), side+"key-file="+c.file(serverKey))
	}
	etcd, err := c.run(c.tools.Etcd, args...)
	if err != nil {
		return "", err
	}
	// An API server that is refused once backs off for a second.
	return url, etcd.WaitUntil(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", clients.Address())
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func (c *Cluster) writeCredentials() (err error) {
	if c.authority, err = newAuthority(c.Name); err != nil {
		return err
	}
	server, err := c.authority.issue("server")
	if err != nil {
		return err
	}
	tokens, err := c.authority.issue("tokens")
	if err != nil {
		return err
	}
	return c.writeFiles(map[string][]byte{
		caCert:     c.authority.certPEM,
		serverCert: server.certPEM,
		serverKey:  server.keyPEM,
		tokenKey:   tokens.keyPEM,
		policyFile: []byte(audit.Policy),
	})
}

func (c *Cluster) connect(host string) (err error) {
	if c.Config, err = c.configFor(host, AdminUser, mastersGroup); err != nil {
		return err
	}
	c.Kubeconfig = c.file("admin.kubeconfig")
	if err := WriteKubeconfig(c.Kubeconfig, Context{Name: c.Name, Config: c.Config}); err != nil {
		return err
	}
	// Set-up counts as the cluster's own doing, and so stays out of the audit log.
	setup, err := c.configFor(host, "setup", mastersGroup, audit.SystemGroup)
	if err != nil {
		return err
	}
	setup.Timeout = requestTimeout
	c.client, err = kubernetes.NewForConfig(setup)
	return err
}

func (c *Cluster) configFor(host, user string, groups ...string) (*rest.Config, error) {
	identity, err := c.authority.issue(user, groups...)
	if err != nil {
		return nil, err
	}
	return &rest.Config{
		Host:            host,
		QPS:             -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.authority.certPEM, CertData: identity.certPEM, KeyData: identity.keyPEM},
	}, nil
}
