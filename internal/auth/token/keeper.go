// Package token keeps a way to another cluster: it follows the Secret that holds it, and renews the
// token there. An agent has one to the hub, and the hub one to each spoke in push mode.
package token

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
)

// Secrets is a watched set of Secrets.
type Secrets struct {
	cache  client.Reader
	writer client.Writer

	mu sync.Mutex
	// edited is closed, and replaced, when one of them changes.
	edited chan struct{}
}

// Watch follows the Secrets in a cache.
func Watch(ctx context.Context, c cache.Cache, writer client.Writer) (*Secrets, error) {
	s := &Secrets{cache: c, writer: writer, edited: make(chan struct{})}
	informer, err := c.GetInformer(ctx, &corev1.Secret{})
	if err != nil {
		return nil, err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { s.signal() }, UpdateFunc: func(_, _ any) { s.signal() }, DeleteFunc: func(any) { s.signal() },
	})
	return s, err
}

func (s *Secrets) signal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.edited)
	s.edited = make(chan struct{})
}

// nextEdit is closed at the next change. Call it before reading.
func (s *Secrets) nextEdit() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.edited
}

// Renewer holds the credentials in one Secret.
type Renewer struct {
	Secrets *Secrets
	Key     client.ObjectKey
	Format  credentials.Format
	Now     func() time.Time
}

func (k *Renewer) read(ctx context.Context) (*corev1.Secret, credentials.Access, error) {
	secret := &corev1.Secret{}
	if err := k.Secrets.cache.Get(ctx, k.Key, secret); err != nil {
		if apierrors.IsNotFound(err) {
			err = fmt.Errorf("there is no Secret %s: run kubectl flotilla join", k.Key)
		}
		return nil, credentials.Access{}, err
	}
	access, err := k.Format.Read(secret)
	return secret, access, err
}

// Follow returns the credentials for one connection. Each call through them uses the newest token,
// so a renewal disturbs no watch. Any other change to them drops the connection.
func (k *Renewer) Follow(ctx context.Context, drop context.CancelCauseFunc) (credentials.Access, error) {
	edited := k.Secrets.nextEdit()
	_, access, err := k.read(ctx)
	if err != nil {
		return access, err
	}
	var token atomic.Pointer[string]
	token.Store(new(access.Config.BearerToken))
	account := claimsOf(access.Config.BearerToken).Kubernetes
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-edited:
			}
			edited = k.Secrets.nextEdit()
			_, next, err := k.read(ctx)
			if err != nil || next.ConfigHash != access.ConfigHash || claimsOf(next.Config.BearerToken).Kubernetes != account {
				drop(errors.New("the credentials have changed"))
				return
			}
			token.Store(&next.Config.BearerToken)
		}
	}()

	cfg := rest.CopyConfig(access.Config)
	cfg.BearerToken = ""
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return bearer{next, &token} })
	return credentials.Access{Cluster: access.Cluster, Config: cfg, ConfigHash: access.ConfigHash}, nil
}

type bearer struct {
	next  http.RoundTripper
	token *atomic.Pointer[string]
}

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	if token := *b.token.Load(); token != "" {
		req = utilnet.CloneRequest(req)
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return b.next.RoundTrip(req)
}
