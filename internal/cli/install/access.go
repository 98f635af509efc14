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
	// annotationChosen is "true" if its route came from the user, and not from a kubeconfig.
	annotationChosen = "flotilla.dev/route-chosen"
)

// firstTokenLife need only cover the agent's start, as it then renews its own token.
const firstTokenLife = time.Hour

// membership is what a spoke's Secret says of an earlier join. It is zero if there was none.
type membership struct {
	credentials.Hub

	hubID  string
	chosen bool
}

func (m membership) secret() *corev1apply.SecretApplyConfiguration {
	return corev1apply.Secret(credentials.SecretName, names.AgentNamespace).
		WithAnnotations(map[string]string{annotationHubID: m.hubID, annotationChosen: strconv.FormatBool(m.chosen)}).
		WithData(m.Data())
}

func (c cluster) membership(ctx context.Context) (membership, error) {
	secret, err := c.CoreV1().Secrets(names.AgentNamespace).Get(ctx, credentials.SecretName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return membership{}, nil
	}
	if err != nil {
		return membership{}, err
	}
	held, err := credentials.FromSecret(secret)
	if err != nil {
		return membership{}, nil //nolint:nilerr // Joining again is how a damaged Secret is mended.
	}
	return membership{Hub: held, hubID: secret.Annotations[annotationHubID], chosen: secret.Annotations[annotationChosen] == "true"}, nil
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
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(firstTokenLife.Seconds()))}}
	granted, err := c.CoreV1().ServiceAccounts(names.ClusterNamespace(name)).CreateToken(ctx, names.Agent, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("getting a token for the agent from the hub: %w", err)
	}
	return granted.Status.Token, nil
}

// storeAccess writes the agent's Secret. An admission policy may quote the object in a warning or a
// refusal, so it drops the one and takes the token out of the other.
func storeAccess(ctx context.Context, spoke *rest.Config, access membership) error {
	spoke = rest.CopyConfig(spoke)
	spoke.WarningHandlerWithContext = rest.NoWarnings{}
	c, err := connect(spoke)
	if err != nil {
		return err
	}
	if _, err := c.CoreV1().Secrets(names.AgentNamespace).Apply(ctx, access.secret(), applyOptions); err != nil {
		hide := strings.NewReplacer(access.Token, "<token>", base64.StdEncoding.EncodeToString([]byte(access.Token)), "<token>")
		return fmt.Errorf("writing Secret %s/%s on the spoke: %s", names.AgentNamespace, credentials.SecretName, hide.Replace(err.Error()))
	}
	return nil
}
