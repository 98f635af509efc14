package install

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Annotations on a spoke's Secret.
const (
	// annotationHubID is the identity of the hub that it leads to.
	annotationHubID = "flotilla.dev/hub-id"
	// annotationExplicitEndpoint is "true" if its route came from the user, and not from a kubeconfig.
	annotationExplicitEndpoint = "flotilla.dev/route-chosen"
)

// firstTokenLifetime need only cover the agent's start, as it then renews its own token.
const firstTokenLifetime = time.Hour

// agentSecret is what a spoke's Secret says of an earlier join. It is zero if there was none.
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
	creds, err := credentials.FromSecret(secret)
	if err != nil {
		return agentSecret{}, nil //nolint:nilerr // Joining again is how a damaged Secret is mended.
	}
	return agentSecret{Hub: creds, hubID: secret.Annotations[annotationHubID], explicitEndpoint: secret.Annotations[annotationExplicitEndpoint] == "true"}, nil
}

// awaitAccount waits for the hub controller to give a cluster its identity.
func (c cluster) awaitAccount(ctx context.Context, name string) error {
	accounts := c.dynamic.Resource(corev1.SchemeGroupVersion.WithResource("serviceaccounts")).Namespace(names.ClusterNamespace(name))
	err := await(ctx, accounts, names.Agent, func(a *corev1.ServiceAccount) bool { return a.DeletionTimestamp == nil })
	if errors.Is(err, context.DeadlineExceeded) {
		return notReady("timed out waiting for the hub to create access for %s: %w", name, c.explainSetup(ctx, name))
	}
	if err != nil {
		return fmt.Errorf("waiting for the hub to create access for %s: %w", name, err)
	}
	return nil
}

// issueToken gets a token for a cluster's identity, once it has one.
func (c cluster) issueToken(ctx context.Context, name string) (string, error) {
	if err := c.awaitAccount(ctx, name); err != nil {
		return "", err
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(firstTokenLifetime.Seconds()))}}
	granted, err := c.CoreV1().ServiceAccounts(names.ClusterNamespace(name)).CreateToken(ctx, names.Agent, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("getting a token for the agent from the hub: %w", err)
	}
	return granted.Status.Token, nil
}

// writeAgentSecret writes the agent's Secret. An admission policy may quote the object in a warning or a
// refusal, so it drops the one and takes the token out of the other.
func writeAgentSecret(ctx context.Context, spoke *rest.Config, creds agentSecret) error {
	spoke = rest.CopyConfig(spoke)
	spoke.WarningHandlerWithContext = rest.NoWarnings{}
	c, err := connect(spoke)
	if err != nil {
		return err
	}
	if _, err := c.CoreV1().Secrets(names.AgentNamespace).Apply(ctx, creds.secret(), applyOptions); err != nil {
		hide := strings.NewReplacer(creds.Token, "<token>", base64.StdEncoding.EncodeToString([]byte(creds.Token)), "<token>")
		return fmt.Errorf("writing Secret %s/%s on the spoke: %s", names.AgentNamespace, credentials.SecretName, hide.Replace(err.Error()))
	}
	return nil
}
