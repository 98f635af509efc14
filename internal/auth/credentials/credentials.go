// Package credentials defines two Secrets: an agent's credentials for the hub, and in push mode the hub's
// credentials for a spoke.
package credentials

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

// SecretName is the Secret's name in the agent's namespace.
const SecretName = "flotilla-hub"

const (
	keyCluster    = "cluster"
	keyServer     = "server"
	keyServerName = "server-name"
	keyCA         = "ca.crt"
	keyToken      = "token"
	keyProxy      = "proxy-url"
	// keyLongLived is the Fingerprint of keyToken if that never expires. It overrules a renewal, which an earlier agent makes of any token.
	keyLongLived = "long-lived"
	// The agent stores its renewed token under separate keys, so that applying the Secret again doesn't undo a renewal.
	keyRenewedToken = "renewed-token"
	// keyRenewedFrom is the Fingerprint of keyToken at the time of the renewal. If keyToken has changed since, keyToken wins.
	keyRenewedFrom = "renewed-from"
	// keyRenewedCA replaces keyCA in the same way. keyRenewedCAFrom has the Fingerprints of keyCA and keyToken.
	keyRenewedCA     = "renewed-ca.crt"
	keyRenewedCAFrom = "renewed-ca-from"
)

// Hub is what an agent needs to reach the hub.
type Hub struct {
	// Cluster is the name of the agent's RemoteCluster.
	Cluster string
	// Server is the URL of the hub's API server.
	Server string
	// ServerName, if set, is the name to expect in the server's certificate.
	ServerName string
	// CA is empty if the system's roots verify the server.
	CA    []byte
	Token string
	// LongLived is true if Token never expires.
	LongLived bool
	// Proxy, if set, is the URL of a proxy for the hub. It may contain a password.
	Proxy string
}

// Data encodes h for a Secret. It has empty keys too, since applying a Secret doesn't remove a key that another tool wrote.
func (h Hub) Data() map[string][]byte {
	data := map[string][]byte{
		keyCluster: []byte(h.Cluster), keyServer: []byte(h.Server), keyServerName: []byte(h.ServerName), keyCA: append([]byte{}, h.CA...),
		keyToken: []byte(h.Token), keyProxy: []byte(h.Proxy),
	}
	if h.LongLived {
		data[keyLongLived] = []byte(Fingerprint(h.Token))
	}
	return data
}

// OverruleRenewedCA changes the result of Data so that its CA replaces the one that the agent has followed. It isn't
// for manifests, which may be applied again after a rotation.
func OverruleRenewedCA(data map[string][]byte) { data[keyRenewedCAFrom] = []byte("none") }

// FromSecret is the inverse of Data, with the token and the CA that are in use.
func FromSecret(s *corev1.Secret) (Hub, error) {
	for _, key := range []string{keyCluster, keyServer, keyToken} {
		if len(s.Data[key]) == 0 {
			return Hub{}, fmt.Errorf("the Secret %s/%s has no key %q: run kubectl flotilla join again", s.Namespace, s.Name, key)
		}
	}
	h := Hub{
		Cluster:    string(s.Data[keyCluster]),
		Server:     string(s.Data[keyServer]),
		ServerName: string(s.Data[keyServerName]),
		CA:         caInUse(s),
		Token:      string(s.Data[keyToken]),
		LongLived:  string(s.Data[keyLongLived]) == Fingerprint(string(s.Data[keyToken])),
		Proxy:      strings.TrimSpace(string(s.Data[keyProxy])),
	}
	if !h.LongLived && string(s.Data[keyRenewedFrom]) == Fingerprint(h.Token) {
		h.Token = string(s.Data[keyRenewedToken])
	}
	if h.Proxy != "" {
		if _, err := ParseProxy(h.Proxy); err != nil {
			return Hub{}, fmt.Errorf("the key %q of Secret %s/%s is invalid: %w", keyProxy, s.Namespace, s.Name, err)
		}
	}
	return h, nil
}

func caInUse(s *corev1.Secret) []byte {
	switch fromCA, fromToken, _ := strings.Cut(string(s.Data[keyRenewedCAFrom]), " "); {
	case fromCA != Fingerprint(string(s.Data[keyCA])):
		return s.Data[keyCA]
	case fromToken != Fingerprint(string(s.Data[keyToken])):
		// A new invitation has the earlier CA. Either it is out of date, or the hub has gone back to that CA.
		return slices.Concat(s.Data[keyRenewedCA], []byte("\n"), s.Data[keyCA])
	default:
		return s.Data[keyRenewedCA]
	}
}

// ParseProxy checks a proxy's URL. Its error doesn't repeat the URL, which may contain a password.
func ParseProxy(proxy string) (*url.URL, error) {
	u, err := url.Parse(proxy)
	// Go would verify an https:// proxy with the hub's CA and server name.
	if err != nil || u.Scheme != "http" && u.Scheme != "socks5" || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || strings.ContainsAny(proxy, "?#") {
		return nil, errors.New("use http://[USER:PASSWORD@]HOST:PORT or socks5://[USER:PASSWORD@]HOST:PORT, and percent-encode special characters in the password")
	}
	return u, nil
}

// Config is a client configuration for the hub.
func (h Hub) Config() *rest.Config {
	config := &rest.Config{
		Host:            h.Server,
		BearerToken:     h.Token,
		TLSClientConfig: rest.TLSClientConfig{CAData: h.CA, ServerName: h.ServerName},
	}
	if h.Proxy != "" {
		config.Proxy = func(*http.Request) (*url.URL, error) { return ParseProxy(h.Proxy) }
	}
	return config
}
