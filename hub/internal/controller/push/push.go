// Package push serves the clusters that have no agent, by running the agent's own controllers for
// them inside the hub.
package push

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/auth/token"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/embedded"
)

// busySpokes is how many spokes can keep workers busy, or hang them, before another has to wait.
const busySpokes = 16

type reconciler struct {
	client      client.Client
	uncached    client.Reader
	clock       clock.PassiveClock
	logger      logr.Logger
	controllers *embedded.Agent
	kubeconfigs cache.Cache
	secrets     *token.Secrets

	// Only the one worker uses these two.
	members  map[string]*member
	identity string

	// stopping ends every member, and running counts those that haven't ended.
	stopping context.Context
	running  sync.WaitGroup
}

// member is one cluster that is being served.
type member struct {
	uid    types.UID
	secret string
	stop   context.CancelFunc
	done   chan struct{}
}

// Setup adds push mode to mgr.
func Setup(mgr manager.Manager, clk clock.WithDelayedExecution) error {
	controllers, err := embedded.Setup(mgr, busySpokes)
	if err != nil {
		return err
	}
	r := &reconciler{
		client: mgr.GetClient(), uncached: mgr.GetAPIReader(), clock: clk, logger: mgr.GetLogger(),
		controllers: controllers, members: map[string]*member{},
	}
	r.kubeconfigs, err = cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultNamespaces: map[string]cache.Config{names.HubNamespace: {}},
	})
	if err != nil {
		return err
	}
	var stopAll context.CancelFunc
	r.stopping, stopAll = context.WithCancel(context.Background())
	err = mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		// The hub stays leader until it has let go of every spoke.
		defer r.running.Wait()
		defer stopAll()
		return r.kubeconfigs.Start(ctx)
	}))
	if err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).Named("push").
		For(&v1alpha1.RemoteCluster{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WithOptions(process.FIFOOptions(clk, 1)).
		Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	rc := &v1alpha1.RemoteCluster{}
	if err := r.client.Get(ctx, req.NamespacedName, rc); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	var secret string
	if ref := rc.Spec.KubeconfigSecretRef; ref != nil && rc.DeletionTimestamp == nil {
		secret = ref.Name
	}
	if m := r.members[req.Name]; m != nil {
		select {
		case <-m.done:
			delete(r.members, req.Name)
		default:
			if m.stop != nil && m.uid == rc.UID && m.secret == secret {
				return reconcile.Result{}, nil
			}
			if m.stop != nil {
				m.stop()
				m.stop = nil
			}
			// Its successor would hold the spoke's Lease under the same identity.
			return reconcile.Result{RequeueAfter: 100 * time.Millisecond}, nil
		}
	}
	if secret == "" {
		if rc.Status.PushError == "" {
			return reconcile.Result{}, nil
		}
		return reconcile.Result{}, setError(ctx, r.client, req.Name, "", "")
	}
	if err := r.prepare(ctx); err != nil {
		return reconcile.Result{}, err
	}
	r.members[req.Name] = r.start(log.IntoContext(r.stopping, r.logger.WithValues("cluster", req.Name)), rc, secret)
	return reconcile.Result{}, nil
}

// prepare does what a hub without push clusters never needs.
func (r *reconciler) prepare(ctx context.Context) (err error) {
	if r.secrets != nil {
		return nil
	}
	var system corev1.Namespace
	if err := r.uncached.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return fmt.Errorf("reading the hub's identity: %w", err)
	}
	// One identity for every replica, since only the leader serves: a successor needn't wait for the Lease.
	r.identity = names.Hub + "-" + string(system.UID)
	r.secrets, err = token.Watch(ctx, r.kubeconfigs, r.client)
	return err
}

func (r *reconciler) start(ctx context.Context, rc *v1alpha1.RemoteCluster, secret string) *member {
	ctx, stop := context.WithCancel(ctx)
	m := &member{uid: rc.UID, secret: secret, stop: stop, done: make(chan struct{})}
	keeper := &token.Renewer{
		Secrets: r.secrets, Key: client.ObjectKey{Namespace: names.HubNamespace, Name: secret}, Format: credentials.ToSpoke{}, Now: r.clock.Now,
	}
	trouble := &trouble{client: r.client, cluster: rc.Name}
	served := embedded.Spoke{Name: rc.Name, LeaseHolder: r.identity + "-" + rc.Name, Credentials: keeper, OnStatus: trouble.report}
	r.running.Go(func() {
		defer close(m.done)
		r.controllers.Serve(ctx, served)
	})
	return m
}
