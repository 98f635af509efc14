// Package token keeps an agent's way to the hub: it follows the Secret that holds it, and renews
// the token there.
package token

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/internal/credentials"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/internal/process"
)

var secretKey = client.ObjectKey{Namespace: names.AgentNamespace, Name: credentials.SecretName}

// CacheOptions confine a manager's cache to that one Secret.
func CacheOptions() cache.Options {
	return cache.Options{
		DefaultNamespaces:    map[string]cache.Config{secretKey.Namespace: {}},
		DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name", secretKey.Name),
	}
}

// Keeper holds the agent's credentials.
type Keeper struct {
	client client.Client
	now    func() time.Time

	mu sync.Mutex
	// edited is closed, and replaced, when the Secret changes.
	edited chan struct{}
}

// NewKeeper watches the Secret through mgr.
func NewKeeper(ctx context.Context, mgr manager.Manager, now func() time.Time) (*Keeper, error) {
	k := &Keeper{client: mgr.GetClient(), now: now, edited: make(chan struct{})}
	informer, err := mgr.GetCache().GetInformer(ctx, &corev1.Secret{})
	if err != nil {
		return nil, err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { k.signal() }, UpdateFunc: func(_, _ any) { k.signal() }, DeleteFunc: func(any) { k.signal() },
	})
	return k, err
}

func (k *Keeper) signal() {
	k.mu.Lock()
	defer k.mu.Unlock()
	close(k.edited)
	k.edited = make(chan struct{})
}

// nextEdit is closed when the Secret next changes. Call it before reading the Secret.
func (k *Keeper) nextEdit() <-chan struct{} {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.edited
}

func (k *Keeper) read(ctx context.Context) (*corev1.Secret, credentials.Hub, error) {
	secret := &corev1.Secret{}
	if err := k.client.Get(ctx, secretKey, secret); err != nil {
		if apierrors.IsNotFound(err) {
			err = fmt.Errorf("there is no Secret %s: run kubectl flotilla join", secretKey)
		}
		return nil, credentials.Hub{}, err
	}
	access, err := credentials.FromSecret(secret)
	return secret, access, err
}

// Access returns the way to the hub for one connection. Each call uses the newest token, so a
// renewal disturbs no watch. Any other change to the Secret drops the connection.
func (k *Keeper) Access(ctx context.Context, drop context.CancelCauseFunc) (string, *rest.Config, error) {
	edited := k.nextEdit()
	_, access, err := k.read(ctx)
	if err != nil {
		return "", nil, err
	}
	bearer := &bearer{}
	bearer.token.Store(&access.Token)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-edited:
			}
			edited = k.nextEdit()
			_, next, err := k.read(ctx)
			if err != nil || !sameWay(access, next) {
				drop(errors.New("the agent's credentials have changed"))
				return
			}
			bearer.token.Store(&next.Token)
		}
	}()

	cfg := process.Config(access.Config(), names.Agent)
	cfg.BearerToken = ""
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		bearer.next = next
		return bearer
	})
	return access.Cluster, cfg, nil
}

// sameWay reports whether two credentials differ at most in tokens of one account.
func sameWay(a, b credentials.Hub) bool {
	return a.Cluster == b.Cluster && a.Server == b.Server && a.ServerName == b.ServerName && bytes.Equal(a.CA, b.CA) &&
		claimsOf(a.Token).Kubernetes == claimsOf(b.Token).Kubernetes
}

type bearer struct {
	next  http.RoundTripper
	token atomic.Pointer[string]
}

func (b *bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = utilnet.CloneRequest(req)
	req.Header.Set("Authorization", "Bearer "+*b.token.Load())
	return b.next.RoundTrip(req)
}
