package token

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
)

const (
	requestedLifetime = 30 * 24 * time.Hour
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
// Credentials of any other kind are left alone.
func (r *Renewer) Renew(ctx context.Context, issuer client.Client, account client.ObjectKey) error {
	for {
		changed := r.Secrets.nextChange()
		secret, creds, err := r.read(ctx)
		if err != nil {
			return err
		}
		// Check every minute, in case the clock jumps or the machine is suspended.
		wait := time.Minute
		if token := creds.Config.BearerToken; claimsOf(token).Subject == "system:serviceaccount:"+account.Namespace+":"+account.Name {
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
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(requestedLifetime.Seconds()))}}
	err := issuer.SubResource("token").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace, Name: account.Name}}, request)
	if err != nil {
		return err
	}
	token := request.Status.Token
	lifetime := claimsOf(token).lifetime()
	next, err := json.Marshal(renewal{Token: credentials.Fingerprint(token), Due: r.Now().Add(lifetime / 3).UTC().Truncate(time.Second)})
	if err != nil {
		return err
	}
	if err := r.Format.SetToken(secret, token); err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, renewalAnnotation, string(next))
	if err := r.Secrets.writer.Update(ctx, secret); err != nil {
		// An admission policy's refusal may quote the Secret.
		return fmt.Errorf("it wasn't stored: %s", cmp.Or(apierrors.ReasonForError(err), "no answer"))
	}
	log.FromContext(ctx).Info("Renewed the token", "secret", r.Key, "life", lifetime.String())
	return nil
}

// claims are read from this process's own token, without verification. They never authorize anything.
type claims struct {
	Subject    string `json:"sub"`
	IssuedAt   int64  `json:"iat"`
	Expires    int64  `json:"exp"`
	Kubernetes struct {
		ServiceAccount struct {
			UID string `json:"uid"`
		} `json:"serviceaccount"`
	} `json:"kubernetes.io"`
}

func claimsOf(token string) claims {
	var c claims
	if parts := strings.Split(token, "."); len(parts) == 3 {
		if payload, err := base64.RawURLEncoding.DecodeString(parts[1]); err == nil {
			_ = json.Unmarshal(payload, &c)
		}
	}
	return c
}

// lifetime is what the API server granted, which may be less than was requested. No API server grants under ten minutes.
func (c claims) lifetime() time.Duration {
	return max(10*time.Minute, time.Duration(c.Expires-c.IssuedAt)*time.Second)
}
