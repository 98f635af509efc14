// Package revoked plays a client that goes on using its token while a test revokes it.
package revoked

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const (
	interval = 200 * time.Millisecond
	// limit ends the requests of a test that hangs.
	limit = 3 * time.Minute
)

// Holder has a token of a ServiceAccount.
type Holder struct {
	config  *rest.Config
	account types.NamespacedName
	paths   []string
	// newest is the last token that Renew got.
	newest string
}

// NewHolder returns a Holder whose token may read the paths. If account isn't zero, it may also ask for that account's tokens.
func NewHolder(config *rest.Config, account types.NamespacedName, paths ...string) *Holder {
	return &Holder{config: rest.CopyConfig(config), account: account, paths: paths, newest: config.BearerToken}
}

// Renew asks for another token. The Holder goes on using the first, which the API server has cached.
func (h *Holder) Renew(ctx context.Context) error {
	c, err := kubernetes.NewForConfig(h.config)
	if err != nil {
		return err
	}
	granted, err := c.CoreV1().ServiceAccounts(h.account.Namespace).CreateToken(ctx, h.account.Name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err == nil {
		h.newest = granted.Status.Token
	}
	return err
}

func (h *Holder) read(ctx context.Context, path string) error {
	c, err := kubernetes.NewForConfig(h.config)
	if err != nil {
		return err
	}
	return c.Discovery().RESTClient().Get().AbsPath(path).Do(ctx).Error()
}

// try uses each right once.
func (h *Holder) try(ctx context.Context) map[string]error {
	results := map[string]error{}
	if h.account.Name != "" {
		results["renew itself"] = h.Renew(ctx)
	}
	for _, path := range h.paths {
		results["read "+path] = h.read(ctx, path)
	}
	return results
}

// HasRights is nil if the token has every right.
func (h *Holder) HasRights(ctx context.Context) error {
	return errors.Join(slices.Collect(maps.Values(h.try(ctx)))...)
}

// KeepTrying uses every right five times a second. The function that it returns stops that, and is
// nil if no request succeeded after one of its kind was refused, and its first and newest tokens are now invalid.
func (h *Holder) KeepTrying(ctx context.Context) (verdict func() error) {
	refused, regained := map[string]bool{}, map[string]bool{}
	trying, stop := context.WithTimeout(ctx, limit)
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait.UntilWithContext(trying, func(ctx context.Context) {
			for right, err := range h.try(ctx) {
				if err == nil && refused[right] {
					regained[right] = true
				}
				refused[right] = refused[right] || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err)
			}
		}, interval)
	}()
	return func() error {
		stop()
		<-done
		if len(regained) > 0 {
			return fmt.Errorf("the revoked token regained the right to %q", slices.Sorted(maps.Keys(regained)))
		}
		if err := h.read(ctx, h.paths[0]); !apierrors.IsUnauthorized(err) {
			return errors.Join(errors.New("the API server still accepts the revoked token"), err)
		}
		h.config.BearerToken = h.newest
		if err := h.read(ctx, h.paths[0]); !apierrors.IsUnauthorized(err) {
			return errors.Join(errors.New("the revoked token was traded for a valid one"), err)
		}
		return nil
	}
}
