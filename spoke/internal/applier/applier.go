// Package applier reads, watches and writes the objects of ManifestWorkloads. It does so only by
// impersonating the applier of the workload's namespace, never with the agent's own rights.
package applier

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	rbacv1apply "k8s.io/client-go/applyconfigurations/rbac/v1"
	"k8s.io/client-go/dynamic"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/transport"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/notify"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
	"github.com/flotilla-fleet/flotilla/spoke/internal/discovery"
)

// Pool holds the appliers of one connection to a spoke.
type Pool struct {
	Kinds *discovery.Kinds
	// Changes is notified with a Bundle's name when one of its objects changes, or a watch of them syncs or fails.
	Changes notify.Listeners[string]
	// SpecChanges is Changes without the updates that an apply wouldn't act on, such as those of a status.
	SpecChanges notify.Listeners[string]

	// conn authenticates as the agent. Every watch ends with it.
	conn  *connection.Connection
	clock clock.PassiveClock

	// mu also guards the maps of each Applier and watch.
	mu       sync.Mutex
	appliers map[string]*Applier
	byBundle map[string]*Applier
}

// NewPool returns the appliers of a connection.
func NewPool(conn *connection.Connection, clk clock.PassiveClock) *Pool {
	return &Pool{Kinds: discovery.NewKinds(conn), conn: conn, clock: clk, appliers: map[string]*Applier{}, byBundle: map[string]*Applier{}}
}

// Applier acts for the ManifestWorkloads of one namespace.
type Applier struct {
	// Client has no cache.
	Client    client.Client
	namespace string
	pool      *Pool
	dynamic   dynamic.Interface
	reviews   authorizationv1.AuthorizationV1Interface

	// boundIn is the UID of the namespace in which the applier's RoleBinding last worked.
	boundIn types.UID
	watches map[watchKey]*watch
	// watchesByBundle has, for each Bundle, the watch that serves each of its objects.
	watchesByBundle map[string]map[v1alpha1.ObjectReference]*watch
}

func (p *Pool) httpAs(namespace string) *http.Client {
	return &http.Client{Transport: transport.NewImpersonatingRoundTripper(transport.ImpersonationConfig{UserName: names.Applier(namespace)}, p.conn.GetHTTPClient().Transport)}
}

// For returns the applier for a Bundle in that namespace. Release must follow once the Bundle is gone.
func (p *Pool) For(bundle, namespace string) (_ *Applier, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a := p.appliers[namespace]
	if a == nil {
		a = &Applier{namespace: namespace, pool: p, watches: map[watchKey]*watch{}, watchesByBundle: map[string]map[v1alpha1.ObjectReference]*watch{}}
		impersonating := p.httpAs(namespace)
		if a.Client, err = client.New(p.conn.GetConfig(), client.Options{HTTPClient: impersonating, Scheme: process.Scheme, Mapper: p.Kinds}); err != nil {
			return nil, err
		}
		if a.dynamic, err = dynamic.NewForConfigAndClient(p.conn.GetConfig(), impersonating); err != nil {
			return nil, err
		}
		if a.reviews, err = authorizationv1.NewForConfigAndClient(p.conn.GetConfig(), impersonating); err != nil {
			return nil, err
		}
		p.appliers[namespace] = a
	}
	if a.watchesByBundle[bundle] == nil {
		a.watchesByBundle[bundle], p.byBundle[bundle] = map[v1alpha1.ObjectReference]*watch{}, a
	}
	return a, nil
}

// Release ends the watches that only this Bundle needed.
func (p *Pool) Release(bundle string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a := p.byBundle[bundle]
	if a == nil {
		return
	}
	for ref := range a.watchesByBundle[bundle] {
		a.unsubscribe(bundle, ref)
	}
	delete(p.byBundle, bundle)
	if delete(a.watchesByBundle, bundle); len(a.watchesByBundle) == 0 {
		delete(p.appliers, a.namespace)
	}
}

// MayImpersonate reports whether the spoke lets the agent act as appliers.
func (p *Pool) MayImpersonate(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, process.CallTimeout)
	defer cancel()
	// No workload lives in the appliers' own namespace, so this name has no right but to ask for the version.
	probe, err := authorizationv1.NewForConfigAndClient(p.conn.GetConfig(), p.httpAs(names.ApplierNamespace))
	if err != nil {
		return false, err
	}
	err = probe.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error()
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return err == nil, err
}

// Bind makes the applier the admin of its namespace, and reports whether that has taken effect. agent has the agent's own rights.
func (a *Applier) Bind(ctx context.Context, agent client.Client, namespace types.UID) (bool, error) {
	a.pool.mu.Lock()
	known := a.boundIn == namespace
	a.pool.mu.Unlock()
	if known {
		return true, nil
	}
	return a.Rebind(ctx, agent, namespace)
}

// Rebind is Bind for an applier that may have lost its RoleBinding.
func (a *Applier) Rebind(ctx context.Context, agent client.Client, namespace types.UID) (bool, error) {
	var binding rbacv1.RoleBinding
	err := a.Client.Get(ctx, client.ObjectKey{Namespace: a.namespace, Name: names.ApplierBinding}, &binding)
	a.pool.mu.Lock()
	if a.boundIn = ""; err == nil {
		a.boundIn = namespace
	}
	a.pool.mu.Unlock()
	if err == nil || CannotImpersonate(err) || !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return err == nil, err
	}
	err = agent.Apply(ctx, rbacv1apply.RoleBinding(names.ApplierBinding, a.namespace).
		WithLabels(map[string]string{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy}).
		WithRoleRef(rbacv1apply.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind("ClusterRole").WithName("admin")).
		WithSubjects(rbacv1apply.Subject().WithKind(rbacv1.ServiceAccountKind).WithNamespace(names.ApplierNamespace).WithName(a.namespace)),
		client.FieldOwner(names.ApplierBinding), client.ForceOwnership)
	if err != nil {
		return false, fmt.Errorf("making the applier the admin of namespace %s: %w", a.namespace, err)
	}
	return false, nil
}

// CannotImpersonate reports whether err says that the spoke hasn't opted in.
func CannotImpersonate(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot impersonate")
}
