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
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/internal/credentials"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/internal/process"
	"github.com/flotilla-fleet/flotilla/internal/spoke/connect"
)

const (
	askedLife = 30 * 24 * time.Hour
	// retryAfter is the pause after a renewal that failed.
	retryAfter = 30 * time.Second
	// renewalAnnotation on the Secret holds a renewal, as JSON.
	renewalAnnotation = "flotilla.dev/renewal"
)

// renewal says when a token that the agent obtained itself is due. It is by the agent's own clock,
// which the hub's needn't agree with.
type renewal struct {
	// Token is a hash, which tells when someone has put another token there.
	Token string    `json:"token"`
	Due   time.Time `json:"due"`
}

// Renew keeps the token fresh until ctx ends. One that the agent was given is replaced at once.
func (k *Keeper) Renew(ctx context.Context, hub *connect.Hub) error {
	for {
		edited := k.nextEdit()
		secret, access, err := k.read(ctx)
		if err != nil {
			return err
		}
		wait := due(secret, access.Token).Sub(k.now())
		if wait <= 0 {
			// After a success, the Secret's own event ends this wait.
			wait = retryAfter
			if err := k.renew(ctx, hub, secret, access); err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "Can't renew the token for the hub")
			}
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-edited:
		// A long timer would miss a clock that is set, or a machine that sleeps.
		case <-time.After(min(wait, time.Minute)):
		}
	}
}

func due(secret *corev1.Secret, token string) time.Time {
	var r renewal
	if json.Unmarshal([]byte(secret.Annotations[renewalAnnotation]), &r) != nil || r.Token != fingerprint(token) {
		return time.Time{}
	}
	return r.Due
}

func fingerprint(token string) string { return names.Hash(12, token) }

func (k *Keeper) renew(ctx context.Context, hub *connect.Hub, secret *corev1.Secret, access credentials.Hub) error {
	ctx, cancel := context.WithTimeout(ctx, process.CallTimeout)
	defer cancel()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: hub.Namespace, Name: names.Agent}}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(askedLife.Seconds()))}}
	if err := hub.GetClient().SubResource("token").Create(ctx, account, request); err != nil {
		return err
	}
	access.Token = request.Status.Token
	next, err := json.Marshal(renewal{Token: fingerprint(access.Token), Due: k.now().Add(claimsOf(access.Token).life() / 3).UTC().Truncate(time.Second)})
	if err != nil {
		return err
	}
	secret.Data = access.Data()
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, renewalAnnotation, string(next))
	if err := k.client.Update(ctx, secret); err != nil {
		// An admission policy's refusal may quote the Secret.
		return fmt.Errorf("the spoke didn't store it: %s", cmp.Or(apierrors.ReasonForError(err), "no answer"))
	}
	log.FromContext(ctx).Info("Renewed the token for the hub", "life", claimsOf(access.Token).life().String())
	return nil
}

// claims are read from the agent's own token, and never trusted for more than timing.
type claims struct {
	IssuedAt   int64 `json:"iat"`
	Expires    int64 `json:"exp"`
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

// life is what the hub granted, which may be less than was asked. No API server grants under ten minutes.
func (c claims) life() time.Duration {
	return max(10*time.Minute, time.Duration(c.Expires-c.IssuedAt)*time.Second)
}
