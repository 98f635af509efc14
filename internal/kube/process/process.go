// Package process contains what the hub and the agent share as programs: their scheme, the settings
// of their managers and controllers, and their common flags.
package process

import (
	"cmp"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/fairqueue"
	"github.com/flotilla-fleet/flotilla/internal/version"
)

// CallTimeout bounds one call to an API server.
const CallTimeout = 10 * time.Second

// Scheme knows every type that Flotilla reads or writes.
var Scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	all := runtime.NewSchemeBuilder(v1alpha1.AddToScheme, corev1.AddToScheme, appsv1.AddToScheme, autoscalingv2.AddToScheme,
		rbacv1.AddToScheme, coordinationv1.AddToScheme, authenticationv1.AddToScheme, clusterv1.Install, clusterv1beta1.Install)
	utilruntime.Must(all.AddToScheme(s))
	return s
}()

// Config returns a copy of cfg that names the program, and leaves throttling to the API server.
func Config(cfg *rest.Config, program string) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.UserAgent = program + "/" + version.String()
	// An admission policy may quote a Secret in a warning, which would be logged.
	cfg.WarningHandlerWithContext = rest.NoWarnings{}
	cfg.QPS = cmp.Or(cfg.QPS, -1)
	return cfg
}

// Identity says which program a manager is for.
type Identity struct {
	Name, Namespace string
	LeaderElection  bool
	HealthAddress   string
	ProfileAddress  string
	Logger          logr.Logger
}

// NewManager fills in the options that both programs share.
func NewManager(cfg *rest.Config, id Identity, opts manager.Options) (manager.Manager, error) {
	opts.Scheme = Scheme
	opts.Logger = id.Logger
	opts.Metrics = metricsserver.Options{BindAddress: "0"}
	opts.HealthProbeBindAddress = id.HealthAddress
	opts.PprofBindAddress = id.ProfileAddress
	opts.LeaderElection = id.LeaderElection
	opts.LeaderElectionID = id.Name
	opts.LeaderElectionNamespace = id.Namespace
	opts.LeaderElectionReleaseOnCancel = true
	mgr, err := manager.New(cfg, opts)
	if err != nil {
		return nil, fmt.Errorf("starting %s against %s: %w", id.Name, cfg.Host, err)
	}
	if err := mgr.AddHealthzCheck("ping", healthz.Ping); err != nil {
		return nil, err
	}
	return mgr, mgr.AddReadyzCheck("ping", healthz.Ping)
}

// ControllerOptions bound each reconcile, and retry a failure at least every ten seconds.
func ControllerOptions[R comparable](workers int) controller.TypedOptions[R] {
	return controller.TypedOptions[R]{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[R](20*time.Millisecond, 10*time.Second),
		ReconciliationTimeout:   3 * CallTimeout,
		// One process may run several hubs or agents, one after another.
		SkipNameValidation: new(true),
	}
}

// TenantOptions are ControllerOptions with a queue that is fair between tenants. Its delays run on clk.
func TenantOptions(clk clock.WithDelayedExecution, workers int, tenantOf func(reconcile.Request) string) controller.Options {
	opts := ControllerOptions[reconcile.Request](workers)
	opts.NewQueue = fairqueue.ByTenant(clk, tenantOf)
	return opts
}

// FIFOOptions are ControllerOptions with a first-in, first-out queue whose delays run on clk.
// controller-runtime's default queue always uses the real clock.
func FIFOOptions(clk clock.WithDelayedExecution, workers int) controller.Options {
	// When every object is its own tenant, all have the same priority.
	return TenantOptions(clk, workers, reconcile.Request.String)
}
