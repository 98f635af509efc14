package credentials

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// KeyKubeconfig is the key of a kubeconfig in a Secret at the hub.
const KeyKubeconfig = "kubeconfig"

// Kubeconfig returns a kubeconfig with a single context.
func Kubeconfig(cluster *clientcmdapi.Cluster, token string) ([]byte, error) {
	return encodeKubeconfig(cluster, &clientcmdapi.AuthInfo{Token: token})
}

func encodeKubeconfig(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) ([]byte, error) {
	return clientcmd.Write(singleContext(cluster, user))
}

func singleContext(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) clientcmdapi.Config {
	const name = "spoke"
	return clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: cluster}, AuthInfos: map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts: map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}}, CurrentContext: name,
	}
}

// ToSpoke is the Format of the Secret that a RemoteCluster names in push mode.
type ToSpoke struct{}

// Read implements Format. It refuses a kubeconfig that would run a program or read a file on the hub.
func (ToSpoke) Read(s *corev1.Secret) (ClientConfig, error) {
	creds, err := readKubeconfig(s.Data[KeyKubeconfig])
	if err != nil {
		return ClientConfig{}, fmt.Errorf("the key %q of Secret %s/%s %w", KeyKubeconfig, s.Namespace, s.Name, err)
	}
	return creds, nil
}

func readKubeconfig(data []byte) (ClientConfig, error) {
	_, cluster, user, err := currentContext(data)
	if err != nil {
		return ClientConfig{}, err
	}
	for _, refused := range []struct {
		set              bool
		field, does, fix string
	}{
		{user.Exec != nil, "exec", "run a program", "use a token, as kubectl flotilla join --push does"},
		{user.AuthProvider != nil, "auth-provider", "run a plugin", "use a token, as kubectl flotilla join --push does"},
		{user.TokenFile != "", "tokenFile", "read a file", "use token"},
		{user.ClientCertificate != "", "client-certificate", "read a file", "use client-certificate-data"},
		{user.ClientKey != "", "client-key", "read a file", "use client-key-data"},
		{cluster.CertificateAuthority != "", "certificate-authority", "read a file", "use certificate-authority-data"},
	} {
		if refused.set {
			return ClientConfig{}, fmt.Errorf("is refused, since its %s would %s on the hub: %s", refused.field, refused.does, refused.fix)
		}
	}
	// Pass only the current context. Validating the other entries would open the files that they name.
	config, err := clientcmd.NewDefaultClientConfig(singleContext(cluster, user), nil).ClientConfig()
	if err != nil {
		return ClientConfig{}, errors.New("lacks a server, or has credentials that contradict each other")
	}
	user.Token = ""
	withoutToken, err := encodeKubeconfig(cluster, user)
	return ClientConfig{Config: config, ConfigHash: names.Hash(32, string(withoutToken))}, err
}

// currentContext returns a kubeconfig, with the cluster and the user of its current context.
func currentContext(data []byte) (*clientcmdapi.Config, *clientcmdapi.Cluster, *clientcmdapi.AuthInfo, error) {
	if len(data) == 0 {
		return nil, nil, nil, errors.New("is missing or empty")
	}
	config, err := clientcmd.Load(data)
	if err != nil {
		// The parser's message may quote a credential.
		return nil, nil, nil, errors.New("is no kubeconfig")
	}
	context := config.Contexts[config.CurrentContext]
	if context == nil || config.Clusters[context.Cluster] == nil || config.AuthInfos[context.AuthInfo] == nil {
		return nil, nil, nil, errors.New("has no current-context with a cluster and a user")
	}
	return config, config.Clusters[context.Cluster], config.AuthInfos[context.AuthInfo], nil
}

// SetToken implements Format.
func (ToSpoke) SetToken(s *corev1.Secret, token string) error {
	return editKubeconfig(s, func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) { user.Token = token })
}

// SetCA implements Format.
func (ToSpoke) SetCA(s *corev1.Secret, ca []byte) error {
	return editKubeconfig(s, func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) { cluster.CertificateAuthorityData = ca })
}

func editKubeconfig(s *corev1.Secret, edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)) error {
	config, cluster, user, err := currentContext(s.Data[KeyKubeconfig])
	if err != nil {
		return err
	}
	edit(cluster, user)
	s.Data[KeyKubeconfig], err = clientcmd.Write(*config)
	return err
}
