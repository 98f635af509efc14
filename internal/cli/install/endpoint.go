package install

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const (
	probeTimeout = 5 * time.Second
	skipAdvice   = "If the spoke sees something else at that address than this machine does, add --skip-hub-check"
)

// errUnreachable is only a warning: many addresses work only from the spoke's network.
var errUnreachable = errors.New("this machine can't reach it")

// hasExplicitEndpoint reports whether the options give the hub's URL, CA or server name.
func (o JoinOptions) hasExplicitEndpoint() bool {
	return o.HubURL != "" || len(o.HubCA) > 0 || o.HubServerName != ""
}

// agentEndpoint returns the hub's address and CA for the agent, without a token. explicit is true if they came
// from flags, in this join or an earlier one.
func (op *operation) agentEndpoint(hub *rest.Config) (endpoint credentials.Hub, explicit bool, err error) {
	if !op.hasExplicitEndpoint() && op.previous.explicitEndpoint && op.previous.hubID == op.hubID {
		endpoint = op.previous.Hub
		endpoint.Token = ""
		return endpoint, true, nil
	}
	endpoint = credentials.Hub{Cluster: op.Name, Server: op.HubURL, CA: op.HubCA, ServerName: cmp.Or(op.HubServerName, hub.ServerName)}
	if endpoint.Server == "" {
		endpoint.Server, err = serverOf(hub)
	}
	if err == nil && len(endpoint.CA) == 0 {
		endpoint.CA, err = caOf(hub)
	}
	return endpoint, op.hasExplicitEndpoint(), err
}

// caOf returns the CA in a hub config. It is empty if the system's roots verify the hub.
func caOf(hub *rest.Config) ([]byte, error) {
	if hub.Insecure {
		return nil, errors.New("the hub's kubeconfig skips TLS verification, so it has no CA to give the agent: give --hub-ca")
	}
	if len(hub.CAData) > 0 || hub.CAFile == "" {
		return hub.CAData, nil
	}
	ca, err := os.ReadFile(hub.CAFile)
	if err != nil {
		return nil, fmt.Errorf("reading the hub's CA: %w", err)
	}
	return ca, nil
}

// serverOf returns the address in a hub config, if an agent could use it.
func serverOf(hub *rest.Config) (string, error) {
	address, _, err := rest.DefaultServerUrlFor(hub)
	if err != nil {
		return "", err
	}
	if err := validateServer(address.String()); err != nil {
		return "", fmt.Errorf("the server in the hub's kubeconfig won't do, so give --hub-url: %w", err)
	}
	return address.String(), nil
}

func isLoopback(server string) bool {
	u, err := url.Parse(server)
	return err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

// whoAmI calls the hub as an agent would.
func whoAmI(ctx context.Context, creds credentials.Hub) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	c, err := connect(creds.Config())
	if err != nil {
		return "", err
	}
	review, err := c.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return review.Status.UserInfo.Username, nil
}

// checkEndpoint tests TLS to the hub. It needs no token, so it finds a wrong address or CA before anything is written.
func checkEndpoint(ctx context.Context, endpoint credentials.Hub) error {
	_, err := whoAmI(ctx, endpoint)
	var cause string
	if wrongName, ok := errors.AsType[x509.HostnameError](err); ok {
		cause = fmt.Sprintf("its certificate is for %s, and not for %s.\nUse one of those in --hub-url, or name one with --hub-tls-server-name",
			namesIn(wrongName.Certificate), wrongName.Host)
	} else if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		cause = "the hub's CA didn't sign its certificate.\nCorrect --hub-url if that is another server, or give the right CA with --hub-ca"
	} else if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		cause = fmt.Sprintf("its certificate is invalid: %v.\nRenew it, or give the right CA with --hub-ca", invalid.Err)
	} else if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		cause = "it doesn't speak TLS.\nCheck the port in --hub-url"
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("%w: %w", errUnreachable, failed.Err)
	} else {
		// Any HTTP response shows that TLS works. Without a token, most are 401 or 403.
		return nil
	}
	return fmt.Errorf("the agent couldn't use %s: %s. %s", endpoint.Server, cause, skipAdvice)
}

// checkToken detects a server that has a valid certificate, but isn't this hub's API server.
func checkToken(ctx context.Context, creds credentials.Hub) error {
	user, err := whoAmI(ctx, creds)
	agent := "system:serviceaccount:" + names.ClusterNamespace(creds.Cluster) + ":" + names.Agent
	if _, unreachable := errors.AsType[*url.Error](err); unreachable || user == agent || apierrors.IsTooManyRequests(err) {
		return nil
	}
	return fmt.Errorf("the agent couldn't use %s: it doesn't accept the hub's tokens, so it is another server, or a proxy with logins of its own.\n"+
		"Give the hub's API server itself in --hub-url. %s", creds.Server, skipAdvice)
}

func namesIn(cert *x509.Certificate) string {
	all := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		all = append(all, ip.String())
	}
	return cmp.Or(text.Line(strings.Join(all, ", "), maxQuote), "no host")
}
