package install

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Annotations on the agent's Secret.
const (
	// annotationHubID is the cluster ID of the hub that the credentials are for.
	annotationHubID = "flotilla.dev/hub-id"
	// annotationExplicitEndpoint is "true" if the hub's endpoint came from flags, and not from a kubeconfig.
	annotationExplicitEndpoint = "flotilla.dev/route-chosen"
)

// agentSecret is the content of the agent's Secret. It is zero for a spoke that has never joined.
type agentSecret struct {
	credentials.Hub

	hubID            string
	explicitEndpoint bool
}

func (s agentSecret) secret() *corev1apply.SecretApplyConfiguration {
	return corev1apply.Secret(credentials.SecretName, names.AgentNamespace).
		WithAnnotations(map[string]string{annotationHubID: s.hubID, annotationExplicitEndpoint: strconv.FormatBool(s.explicitEndpoint)}).
		WithData(s.Data())
}

func (c cluster) readAgentSecret(ctx context.Context) (agentSecret, error) {
	secret, err := c.CoreV1().Secrets(names.AgentNamespace).Get(ctx, credentials.SecretName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return agentSecret{}, nil
	}
	if err != nil {
		return agentSecret{}, err
	}
	return agentSecretFrom(secret), nil
}

func agentSecretFrom(secret *corev1.Secret) agentSecret {
	creds, err := credentials.FromSecret(secret)
	if err != nil {
		return agentSecret{} // Joining again repairs a damaged Secret.
	}
	return agentSecret{Hub: creds, hubID: secret.Annotations[annotationHubID], explicitEndpoint: secret.Annotations[annotationExplicitEndpoint] == "true"}
}

// awaitAccount waits for the hub's controller to create a cluster's ServiceAccount.
func (c cluster) awaitAccount(ctx context.Context, name string) error {
	accounts := c.dynamic.Resource(corev1.SchemeGroupVersion.WithResource("serviceaccounts")).Namespace(names.ClusterNamespace(name))
	err := await(ctx, accounts, names.Agent, func(a *corev1.ServiceAccount) bool { return a.DeletionTimestamp == nil })
	if errors.Is(err, context.DeadlineExceeded) {
		return notReady("timed out waiting for the hub to create credentials for %s: %w", name, c.explainSetup(ctx, name))
	}
	if err != nil {
		return fmt.Errorf("waiting for the hub to create credentials for %s: %w", name, err)
	}
	return nil
}

// writeAgentSecret writes the agent's Secret. An admission policy may quote the Secret, so warnings are dropped
// and the token and the proxy are redacted from errors.
func writeAgentSecret(ctx context.Context, spoke *rest.Config, creds agentSecret) error {
	spoke = rest.CopyConfig(spoke)
	spoke.WarningHandlerWithContext = rest.NoWarnings{}
	c, err := connect(spoke)
	if err != nil {
		return err
	}
	secret := creds.secret()
	credentials.OverruleRenewedCA(secret.Data)
	if _, err := c.CoreV1().Secrets(names.AgentNamespace).Apply(ctx, secret, applyOptions); err != nil {
		message := err.Error()
		for placeholder, value := range map[string]string{"<token>": creds.Token, "<proxy>": creds.Proxy} {
			if value != "" {
				message = strings.NewReplacer(value, placeholder, base64.StdEncoding.EncodeToString([]byte(value)), placeholder).Replace(message)
			}
		}
		return fmt.Errorf("writing Secret %s/%s on the spoke: %s", names.AgentNamespace, credentials.SecretName, message)
	}
	return nil
}
