package controlplane

import (
	"context"
	"slices"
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
	// The API server's own certificate, and the CA that the cluster publishes, change in a rotation.
	apiCert     = "api.crt"
	apiKey      = "api.key"
	publishedCA = "published-ca.crt"
	tokenKey    = "tokens.key"
	policyFile  = "audit-policy.yaml"
	// With these, the API server tells an aggregated API who its caller is.
	proxyCA   = "proxy-ca.crt"
	proxyCert = "proxy.crt"
	proxyKey  = "proxy.key"

	mastersGroup = "system:masters"
)

func (c *Cluster) startAPIServer(ctx context.Context) error {
	// Simulated nodes are ready at once, and the taint for new ones would take seconds to lift.
	disabledPlugins := []string{"TaintNodesByCondition"}
	if c.opts.Bare || c.opts.Lean {
		// With no controller to make service accounts, this plugin would refuse every pod. It also adds a volume to each.
		disabledPlugins = append(disabledPlugins, "ServiceAccount")
	}
	args := []string{
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--secure-port=" + strconv.Itoa(c.apiPort.Number),
		"--endpoint-reconciler-type=none",
		"--tls-cert-file=" + c.file(apiCert),
		"--tls-private-key-file=" + c.file(apiKey),
		"--client-ca-file=" + c.file(caCert),
		"--etcd-servers=https://" + c.etcdPort.Address(),
		"--etcd-cafile=" + c.file(caCert),
		"--etcd-certfile=" + c.file(serverCert),
		"--etcd-keyfile=" + c.file(serverKey),
		"--authorization-mode=RBAC",
		"--requestheader-client-ca-file=" + c.file(proxyCA),
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--proxy-client-cert-file=" + c.file(proxyCert),
		"--proxy-client-key-file=" + c.file(proxyKey),
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + c.file(tokenKey),
		"--service-account-signing-key-file=" + c.file(tokenKey),
		"--service-cluster-ip-range=10.96.0.0/16",
		"--allow-privileged=true",
		"--disable-admission-plugins=" + strings.Join(disabledPlugins, ","),
	}
	if c.Audit != nil {
		// Rotation would move the entries that marks point at.
		args = append(args, "--audit-policy-file="+c.file(policyFile), "--audit-log-path="+c.Audit.Path, "--audit-log-maxsize=1000000")
	}
	server, err := c.run(c.tools.APIServer, append(args, c.opts.APIServerArgs...)...)
	if err != nil {
		return err
	}
	c.apiServer = server
	return server.WaitUntil(ctx, c.checkServing)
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

func (c *Cluster) writeCredentials() (err error) {
	if c.authority, err = newAuthority(c.Name); err != nil {
		return err
	}
	if c.nextAuthority, err = newAuthority(c.Name + "-next"); err != nil {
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
	proxyAuthority, err := newAuthority(c.Name + "-proxy")
	if err != nil {
		return err
	}
	proxy, err := proxyAuthority.issue("proxy")
	if err != nil {
		return err
	}
	policy := audit.Policy
	if c.opts.Lean {
		policy = audit.LeanPolicy
	}
	return c.writeFiles(map[string][]byte{
		proxyCA:     proxyAuthority.certPEM,
		proxyCert:   proxy.certPEM,
		proxyKey:    proxy.keyPEM,
		caCert:      c.authority.certPEM,
		serverCert:  server.certPEM,
		serverKey:   server.keyPEM,
		apiCert:     server.certPEM,
		apiKey:      server.keyPEM,
		publishedCA: c.authority.certPEM,
		tokenKey:    tokens.keyPEM,
		policyFile:  []byte(policy),
	})
}

func (c *Cluster) connect() (err error) {
	if c.Config, err = c.configFor(AdminUser, mastersGroup); err != nil {
		return err
	}
	c.Kubeconfig = c.file("admin.kubeconfig")
	if err := WriteKubeconfig(c.Kubeconfig, Context{Name: c.Name, Config: c.Config}); err != nil {
		return err
	}
	// Set-up counts as the cluster's own doing, and so stays out of the audit log.
	setup, err := c.configFor("setup", mastersGroup, audit.SystemGroup)
	if err != nil {
		return err
	}
	setup.Timeout = requestTimeout
	c.client, err = kubernetes.NewForConfig(setup)
	return err
}

func (c *Cluster) configFor(user string, groups ...string) (*rest.Config, error) {
	identity, err := c.authority.issue(user, groups...)
	if err != nil {
		return nil, err
	}
	return &rest.Config{
		Host:            "https://" + c.apiPort.Address(),
		QPS:             -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: slices.Concat(c.FirstCA(), c.NextCA()), CertData: identity.certPEM, KeyData: identity.keyPEM},
	}, nil
}
