package token

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
)

// claims are read from this process's own token, without verification. They never authorize anything.
type claims struct {
	Subject  string `json:"sub"`
	IssuedAt int64  `json:"iat"`
	Expires  int64  `json:"exp"`
	account
}

// account identifies a token's ServiceAccount. A long-lived token has its UID in another claim than a token that expires.
type account struct {
	Kubernetes struct {
		ServiceAccount struct {
			UID string `json:"uid"`
		} `json:"serviceaccount"`
	} `json:"kubernetes.io"`
	LongLivedUID string `json:"kubernetes.io/serviceaccount/service-account.uid"`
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

// Lifetime is what the API server granted for a token that expires. No API server grants under ten minutes.
func Lifetime(token string) time.Duration {
	c := claimsOf(token)
	return max(10*time.Minute, time.Duration(c.Expires-c.IssuedAt)*time.Second)
}

// Report describes the stored token, and lists the stored CAs. The first is nil unless the token is a ServiceAccount's.
func (r *Renewer) Report(ctx context.Context) (_ *v1alpha1.TokenReport, trustedCAs []string) {
	_, creds, err := r.read(ctx)
	if err != nil {
		return nil, nil
	}
	return reportOf(creds.Config.BearerToken), credentials.CAFingerprints(creds.Config.CAData)
}

func reportOf(token string) *v1alpha1.TokenReport {
	switch c := claimsOf(token); {
	case c.account == account{}:
		return nil
	case c.Expires == 0:
		return &v1alpha1.TokenReport{LongLived: true}
	default:
		return &v1alpha1.TokenReport{ExpiresAt: new(metav1.Unix(c.Expires, 0)), LifetimeSeconds: int64(Lifetime(token).Seconds())}
	}
}
