package credentials

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// ClientConfig is the content of a Secret with credentials.
type ClientConfig struct {
	// Cluster is the name of the spoke's RemoteCluster, in credentials for the hub.
	Cluster string
	Config  *rest.Config
	// ConfigHash is a hash of everything except the token.
	ConfigHash string
}

// Format reads and writes one layout of a Secret with credentials.
type Format interface {
	// Read never quotes the Secret's data in an error.
	Read(*corev1.Secret) (ClientConfig, error)
	// SetToken puts a renewed token in the Secret.
	SetToken(secret *corev1.Secret, token string) error
	// SetCA replaces the certificates that verify the server.
	SetCA(secret *corev1.Secret, ca []byte) error
}

// Fingerprint identifies a token without revealing it.
func Fingerprint(token string) string { return names.Hash(12, token) }

// ToHub is the Format of an agent's Secret.
type ToHub struct{}

// Read implements Format.
func (ToHub) Read(s *corev1.Secret) (ClientConfig, error) {
	h, err := FromSecret(s)
	return ClientConfig{Cluster: h.Cluster, Config: h.Config(), ConfigHash: names.Hash(32, h.Cluster, h.Server, h.ServerName, string(h.CA), h.Proxy)}, err
}

// SetToken implements Format.
func (ToHub) SetToken(s *corev1.Secret, token string) error {
	s.Data[keyRenewedToken], s.Data[keyRenewedFrom] = []byte(token), []byte(Fingerprint(string(s.Data[keyToken])))
	return nil
}

// SetCA implements Format.
func (ToHub) SetCA(s *corev1.Secret, ca []byte) error {
	s.Data[keyRenewedCA], s.Data[keyRenewedCAFrom] = ca, []byte(Fingerprint(string(s.Data[keyCA]))+" "+Fingerprint(string(s.Data[keyToken])))
	return nil
}
