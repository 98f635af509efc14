// Package credentials defines two Secrets: an agent's credentials for the hub, and in push mode the hub's
// credentials for a spoke.
package credentials

import (
	"fmt"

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
	// The agent stores its renewed token under separate keys, so that applying the Secret again doesn't undo a renewal.
	keyRenewedToken = "renewed-token"
	// keyRenewedFrom is the Fingerprint of keyToken at the time of the renewal. If keyToken has changed since, keyToken wins.
	keyRenewedFrom = "renewed-from"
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
}

// Data encodes h for a Secret.
func (h Hub) Data() map[string][]byte {
	data := map[string][]byte{keyCluster: []byte(h.Cluster), keyServer: []byte(h.Server), keyToken: []byte(h.Token)}
	if h.ServerName != "" {
		data[keyServerName] = []byte(h.ServerName)
	}
	if len(h.CA) > 0 {
		data[keyCA] = h.CA
	}
	return data
}

// FromSecret is the inverse of Data, with the token that is in use.
func FromSecret(s *corev1.Secret) (Hub, error) {
	for _, key := range []string{keyCluster, keyServer, keyToken} {
		if len(s.Data[key]) == 0 {
			return Hub{}, fmt.Errorf("the Secret %s/%s has no key %q: run kubectl flotilla join again", s.Namespace, s.Name, key)
		}
	}
	token := string(s.Data[keyToken])
	if string(s.Data[keyRenewedFrom]) == Fingerprint(token) {
		token = string(s.Data[keyRenewedToken])
	}
	return Hub{
		Cluster:    string(s.Data[keyCluster]),
		Server:     string(s.Data[keyServer]),
		ServerName: string(s.Data[keyServerName]),
		CA:         s.Data[keyCA],
		Token:      token,
	}, nil
}

// Config is a client configuration for the hub.
func (h Hub) Config() *rest.Config {
	return &rest.Config{
		Host:            h.Server,
		BearerToken:     h.Token,
		TLSClientConfig: rest.TLSClientConfig{CAData: h.CA, ServerName: h.ServerName},
	}
}
