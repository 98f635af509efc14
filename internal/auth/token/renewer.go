// Package token watches a Secret with credentials for another cluster, and renews the token and the CA in it. An
// agent uses it for the hub. The hub uses it for each spoke in push mode.
package token

import (
	"cmp"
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
	// changed is closed, and replaced, when any of the Secrets changes.
	changed chan struct{}
}

// Watch watches the Secrets in a cache.
func Watch(ctx context.Context, c cache.Cache, writer client.Writer) (*Secrets, error) {
	s := &Secrets{cache: c, writer: writer, changed: make(chan struct{})}
	informer, err := c.GetInformer(ctx, &corev1.Secret{})
	if err != nil {
		return nil, err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { s.notify() }, UpdateFunc: func(_, _ any) { s.notify() }, DeleteFunc: func(any) { s.notify() },
	})
	return s, err
}

func (s *Secrets) notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.changed = make(chan struct{})
}

// nextChange returns a channel that is closed at the next change. Call it before reading a Secret.
func (s *Secrets) nextChange() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// Renewer serves and renews the credentials in one Secret.
type Renewer struct {
	Secrets *Secrets
	Key     client.ObjectKey
	Format  credentials.Format
	Now     func() time.Time
}

func (r *Renewer) read(ctx context.Context) (*corev1.Secret, credentials.ClientConfig, error) {
	secret := &corev1.Secret{}
	if err := r.Secrets.cache.Get(ctx, r.Key, secret); err != nil {
		if apierrors.IsNotFound(err) {
			err = fmt.Errorf("there is no Secret %s: run kubectl flotilla join", r.Key)
		}
		return nil, credentials.ClientConfig{}, err
	}
	creds, err := r.Format.Read(secret)
	return secret, creds, err
}

// store writes the Secret. A conflict is no error, because the other writer's change makes the caller try again.
func (r *Renewer) store(ctx context.Context, secret *corev1.Secret) (stored bool, err error) {
	err = r.Secrets.writer.Update(ctx, secret)
	if err == nil || apierrors.IsConflict(err) {
		return err == nil, nil
	}
	// An admission policy's refusal may quote the Secret.
	return false, fmt.Errorf("it wasn't stored: %s", cmp.Or(apierrors.ReasonForError(err), "no answer"))
}

// Follow returns the credentials for one connection. Each request uses the newest token, so a renewal interrupts
// no watch. Any other change to the credentials calls disconnect.
func (r *Renewer) Follow(ctx context.Context, disconnect context.CancelCauseFunc) (credentials.ClientConfig, error) {
	changed := r.Secrets.nextChange()
	_, creds, err := r.read(ctx)
	if err != nil {
		return creds, err
	}
	var token atomic.Pointer[string]
	token.Store(new(creds.Config.BearerToken))
	owner := claimsOf(creds.Config.BearerToken).account
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-changed:
			}
			changed = r.Secrets.nextChange()
			_, next, err := r.read(ctx)
			if err != nil || next.ConfigHash != creds.ConfigHash || claimsOf(next.Config.BearerToken).account != owner {
				disconnect(errors.New("the credentials have changed"))
				return
			}
			token.Store(&next.Config.BearerToken)
		}
	}()

	cfg := rest.CopyConfig(creds.Config)
	cfg.BearerToken = ""
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return bearerTransport{next, &token} })
	return credentials.ClientConfig{Cluster: creds.Cluster, Config: cfg, ConfigHash: creds.ConfigHash}, nil
}

type bearerTransport struct {
	next  http.RoundTripper
	token *atomic.Pointer[string]
}

func (b bearerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if token := *b.token.Load(); token != "" {
		req = utilnet.CloneRequest(req)
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return b.next.RoundTrip(req)
}
