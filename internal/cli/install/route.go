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

// errOutOfReach proves nothing: many addresses work only from the spoke's network.
var errOutOfReach = errors.New("this machine can't reach it")

// routeChosen reports whether the user described the agent's way to the hub, now.
func (o JoinOptions) routeChosen() bool {
	return o.HubURL != "" || len(o.HubCA) > 0 || o.HubServerName != ""
}

// route returns the agent's way to the hub, without a token, and whether a user chose it.
func (j *joining) route(hub *rest.Config) (route credentials.Hub, chosen bool, err error) {
	if !j.routeChosen() && j.earlier.chosen && j.earlier.hubID == j.hubID {
		route = j.earlier.Hub
		route.Token = ""
		return route, true, nil
	}
	route = credentials.Hub{Cluster: j.Name, Server: j.HubURL, CA: j.HubCA, ServerName: cmp.Or(j.HubServerName, hub.ServerName)}
	if route.Server == "" {
		route.Server, err = serverOf(hub)
	}
	if err == nil && len(route.CA) == 0 {
		route.CA, err = authorityOf(hub)
	}
	return route, j.routeChosen(), err
}

// authorityOf is empty where the system's roots verify the hub.
func authorityOf(hub *rest.Config) ([]byte, error) {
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
func whoAmI(ctx context.Context, access credentials.Hub) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	c, err := connect(access.Config())
	if err != nil {
		return "", err
	}
	review, err := c.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return review.Status.UserInfo.Username, nil
}

// checkRoute needs no token, so a wrong address or CA is found before anything is written.
func checkRoute(ctx context.Context, route credentials.Hub) error {
	_, err := whoAmI(ctx, route)
	var fault string
	if wrongName, ok := errors.AsType[x509.HostnameError](err); ok {
		fault = fmt.Sprintf("its certificate is for %s, and not for %s.\nUse one of those in --hub-url, or name one with --hub-tls-server-name",
			namesIn(wrongName.Certificate), wrongName.Host)
	} else if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		fault = "the hub's CA didn't sign its certificate.\nCorrect --hub-url if that is another server, or give the right CA with --hub-ca"
	} else if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		fault = fmt.Sprintf("its certificate is invalid: %v.\nRenew it, or give the right CA with --hub-ca", invalid.Err)
	} else if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		fault = "it doesn't speak TLS.\nCheck the port in --hub-url"
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("%w: %w", errOutOfReach, failed.Err)
	} else {
		// Any answer will do, and most are a refusal.
		return nil
	}
	return fmt.Errorf("the agent couldn't use %s: %s. %s", route.Server, fault, skipAdvice)
}

// checkAccess finds an address that the CA vouches for and that still isn't this hub's API server.
func checkAccess(ctx context.Context, access credentials.Hub) error {
	user, err := whoAmI(ctx, access)
	agent := "system:serviceaccount:" + names.ClusterNamespace(access.Cluster) + ":" + names.Agent
	if _, cut := errors.AsType[*url.Error](err); cut || user == agent || apierrors.IsTooManyRequests(err) {
		return nil
	}
	return fmt.Errorf("the agent couldn't use %s: it doesn't accept the hub's tokens, so it is another server, or a proxy with logins of its own.\n"+
		"Give the hub's API server itself in --hub-url. %s", access.Server, skipAdvice)
}

func namesIn(cert *x509.Certificate) string {
	all := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		all = append(all, ip.String())
	}
	return cmp.Or(text.Line(strings.Join(all, ", "), maxQuote), "no host")
}
