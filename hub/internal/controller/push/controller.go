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

// busySpokes is how many spokes can occupy or hang workers before another spoke has to wait.
const busySpokes = 16

type reconciler struct {
	client      client.Client
	uncached    client.Reader
	clock       clock.PassiveClock
	logger      logr.Logger
	agent       *embedded.Agent
	kubeconfigs cache.Cache
	secrets     *token.Secrets

	// The controller has a single worker, so these two fields need no lock.
	served   map[string]*servedCluster
	identity string

	// stopping is canceled to stop serving every cluster. running counts the clusters that haven't stopped yet.
	stopping context.Context
	running  sync.WaitGroup
}

// servedCluster is a cluster for which the embedded agent runs. stop is nil once it has been called.
type servedCluster struct {
	uid    types.UID
	secret string
	stop   context.CancelFunc
	done   chan struct{}
}

// Setup adds push mode to mgr.
func Setup(mgr manager.Manager, clk clock.WithDelayedExecution) error {
	agent, err := embedded.Setup(mgr, busySpokes)
	if err != nil {
		return err
	}
	r := &reconciler{
		client: mgr.GetClient(), uncached: mgr.GetAPIReader(), clock: clk, logger: mgr.GetLogger(),
		agent: agent, served: map[string]*servedCluster{},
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
		// The hub stays leader until it has stopped serving every spoke.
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
	if current := r.served[req.Name]; current != nil {
		select {
		case <-current.done:
			delete(r.served, req.Name)
		default:
			if current.stop != nil && current.uid == rc.UID && current.secret == secret {
				return reconcile.Result{}, nil
			}
			if current.stop != nil {
				current.stop()
				current.stop = nil
			}
			// Wait for the old run to end. A new run would take the spoke's Lease under the same identity.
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
	r.served[req.Name] = r.start(log.IntoContext(r.stopping, r.logger.WithValues("cluster", req.Name)), rc, secret)
	return reconcile.Result{}, nil
}

// prepare runs once, for the first cluster in push mode. A hub without such clusters never needs it.
func (r *reconciler) prepare(ctx context.Context) (err error) {
	if r.secrets != nil {
		return nil
	}
	var system corev1.Namespace
	if err := r.uncached.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return fmt.Errorf("reading the hub's identity: %w", err)
	}
	// All replicas share one identity, since only the leader serves. So a new leader needn't wait for the spoke's Lease.
	r.identity = names.Hub + "-" + string(system.UID)
	r.secrets, err = token.Watch(ctx, r.kubeconfigs, r.client)
	return err
}

func (r *reconciler) start(ctx context.Context, rc *v1alpha1.RemoteCluster, secret string) *servedCluster {
	ctx, stop := context.WithCancel(ctx)
	current := &servedCluster{uid: rc.UID, secret: secret, stop: stop, done: make(chan struct{})}
	renewer := &token.Renewer{
		Secrets: r.secrets, Key: client.ObjectKey{Namespace: names.HubNamespace, Name: secret}, Format: credentials.ToSpoke{}, Now: r.clock.Now,
	}
	reporter := &statusReporter{client: r.client, cluster: rc.Name}
	spoke := embedded.Spoke{Name: rc.Name, LeaseHolder: r.identity + "-" + rc.Name, Credentials: renewer, OnStatus: reporter.report}
	r.running.Go(func() {
		defer close(current.done)
		r.agent.Serve(ctx, spoke)
	})
	return current
}
