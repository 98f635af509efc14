package install

import (
	"context"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/duration"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/auth/token"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

const (
	// firstTokenLifetime only has to cover the agent's start. The agent then renews its own token.
	firstTokenLifetime = time.Hour
	// annotationLongLivedToken on a RemoteCluster is the last value of --long-lived-token.
	annotationLongLivedToken = "flotilla.dev/long-lived-token"
)

// hadLongLivedToken reports whether an earlier join or invitation chose a token that never expires.
func (op *operation) hadLongLivedToken() bool {
	return op.remoteCluster != nil && op.remoteCluster.Annotations[annotationLongLivedToken] == "true"
}

func (op *operation) wantsLongLivedToken() bool {
	if op.LongLivedToken != nil {
		return *op.LongLivedToken
	}
	return op.hadLongLivedToken()
}

// issueToken returns a token for a ServiceAccount. The issuer is the hub, or in push mode the spoke.
func (op *operation) issueToken(ctx context.Context, issuer cluster, account client.ObjectKey) (string, error) {
	if op.wantsLongLivedToken() {
		return issuer.longLivedToken(ctx, account)
	}
	// Only a request shows how long a token the API server grants. This token is never stored.
	renewed, err := issuer.requestToken(ctx, account, token.RequestedLifetime)
	if err != nil {
		return "", err
	}
	if granted := token.Lifetime(renewed); granted < token.RequestedLifetime {
		progressf(op.Progress, "Warning: the API server grants tokens of only %s, so after an outage of %s you may have to join %s again. To avoid that, add --long-lived-token",
			duration.HumanDuration(granted), duration.HumanDuration(protocol.SurvivableOutage(granted)), op.Name)
	}
	return issuer.requestToken(ctx, account, firstTokenLifetime)
}

func (c cluster) requestToken(ctx context.Context, account client.ObjectKey, lifetime time.Duration) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(lifetime.Seconds()))}}
	// The API server's own warning about a shortened lifetime doesn't say what to do.
	err := c.CoreV1().RESTClient().Post().Namespace(account.Namespace).Resource("serviceaccounts").Name(account.Name).SubResource("token").
		WarningHandlerWithContext(rest.NoWarnings{}).Body(request).Do(ctx).Into(request)
	return request.Status.Token, err
}

// longLivedToken has Kubernetes put a token in a Secret. That token is valid until the Secret or the ServiceAccount is deleted.
func (c cluster) longLivedToken(ctx context.Context, account client.ObjectKey) (string, error) {
	owner, err := c.CoreV1().ServiceAccounts(account.Namespace).Get(ctx, account.Name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	// The Secret of a revoked ServiceAccount may still exist, so each has its own name.
	name := account.Name + "-token-" + names.Hash(8, string(owner.UID))
	secret := corev1apply.Secret(name, account.Namespace).WithType(corev1.SecretTypeServiceAccountToken).
		WithLabels(map[string]string{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy}).
		WithAnnotations(map[string]string{corev1.ServiceAccountNameKey: account.Name, corev1.ServiceAccountUIDKey: string(owner.UID)})
	if _, err := c.CoreV1().Secrets(account.Namespace).Apply(ctx, secret, applyOptions); err != nil {
		return "", err
	}
	var issued string
	err = await(ctx, c.dynamic.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(account.Namespace), name, func(s *corev1.Secret) bool {
		issued = string(s.Data[corev1.ServiceAccountTokenKey])
		return issued != ""
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return "", notReady("Kubernetes put no token in Secret %s/%s: this cluster may not offer long-lived tokens", account.Namespace, name)
	}
	return issued, err
}

// revokeLongLivedTokens deletes the Secrets that longLivedToken made in a namespace.
func (c cluster) revokeLongLivedTokens(ctx context.Context, namespace string) error {
	err := c.CoreV1().Secrets(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{
		LabelSelector: managedByFlotilla, FieldSelector: fields.OneTermEqualSelector("type", string(corev1.SecretTypeServiceAccountToken)).String(),
	})
	if err != nil {
		return fmt.Errorf("revoking the long-lived token: %w", err)
	}
	return nil
}
