package token

import (
	"context"
	"encoding/json"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

const (
	// RequestedLifetime is what a renewal asks for. An API server may grant less.
	RequestedLifetime = 30 * 24 * time.Hour
	// retryAfter is the pause after a renewal that failed.
	retryAfter = 30 * time.Second
	// renewalAnnotation on the Secret is a renewal, as JSON.
	renewalAnnotation = "flotilla.dev/renewal"
)

// renewal records when a renewed token is due for its next renewal. The time is by this process's clock, which may
// differ from the issuer's.
type renewal struct {
	// Token is the token's Fingerprint. It shows when someone has replaced the token.
	Token string    `json:"token"`
	Due   time.Time `json:"due"`
}

// Renew renews a ServiceAccount's token at its issuer until ctx ends. A token from a join is replaced at once.
// A token that never expires, and credentials of any other kind, are left alone.
func (r *Renewer) Renew(ctx context.Context, issuer client.Client, account client.ObjectKey) error {
	for {
		changed := r.Secrets.nextChange()
		secret, creds, err := r.read(ctx)
		if err != nil {
			return err
		}
		// Check every minute, in case the clock jumps or the machine is suspended.
		wait := time.Minute
		token := creds.Config.BearerToken
		if c := claimsOf(token); c.Expires != 0 && c.Subject == "system:serviceaccount:"+account.Namespace+":"+account.Name {
			wait = min(wait, renewalTime(secret, token).Sub(r.Now()))
		}
		if wait <= 0 {
			// After a success, the Secret's update event ends this wait.
			wait = retryAfter
			if err := r.renew(ctx, issuer, account, secret); err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "Can't renew the token", "secret", r.Key)
			}
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
		case <-time.After(wait):
		}
	}
}

func renewalTime(secret *corev1.Secret, token string) time.Time {
	var r renewal
	if json.Unmarshal([]byte(secret.Annotations[renewalAnnotation]), &r) != nil || r.Token != credentials.Fingerprint(token) {
		return time.Time{}
	}
	return r.Due
}

func (r *Renewer) renew(ctx context.Context, issuer client.Client, account client.ObjectKey, secret *corev1.Secret) error {
	ctx, cancel := context.WithTimeout(ctx, process.CallTimeout)
	defer cancel()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(RequestedLifetime.Seconds()))}}
	err := issuer.SubResource("token").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace, Name: account.Name}}, request)
	if err != nil {
		return err
	}
	token := request.Status.Token
	lifetime := Lifetime(token)
	next, err := json.Marshal(renewal{Token: credentials.Fingerprint(token), Due: r.Now().Add(lifetime - protocol.SurvivableOutage(lifetime)).UTC().Truncate(time.Second)})
	if err != nil {
		return err
	}
	if err := r.Format.SetToken(secret, token); err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, renewalAnnotation, string(next))
	stored, err := r.store(ctx, secret)
	if stored {
		log.FromContext(ctx).Info("Renewed the token", "secret", r.Key, "life", lifetime.String())
	}
	return err
}
