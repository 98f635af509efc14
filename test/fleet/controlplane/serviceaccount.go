package controlplane

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	requestTimeout = 30 * time.Second
	// No kubelet renews these tokens, and a demo may be left running.
	tokenLife = 365 * 24 * time.Hour
)

// ServiceAccountConfig returns a config with only the rights of an existing service account.
func (c *Cluster) ServiceAccountConfig(ctx context.Context, namespace, name string) (*rest.Config, error) {
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLife / time.Second))},
	}
	granted, err := c.client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("getting a token for %s/%s in cluster %s: %w", namespace, name, c.Name, err)
	}
	config := rest.AnonymousClientConfig(c.Config)
	config.BearerToken = granted.Status.Token
	return config, nil
}
