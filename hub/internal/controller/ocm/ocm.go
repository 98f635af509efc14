// Package ocm follows an Open Cluster Management hub that shares the cluster: it imports
// ManagedClusters, and reads the decisions of Placements. It never writes OCM's objects.
package ocm

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/clock"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// crdPollInterval is how often the hub looks for OCM's CRDs while they are missing.
const crdPollInterval = 5 * time.Second

// OCM is the hub's view of Open Cluster Management.
type OCM struct {
	mgr   manager.Manager
	clock clock.WithDelayedExecution
	// unavailable says why Placements can't be followed, and is empty if they can. It is nil until the
	// hub has looked for the CRDs.
	unavailable atomic.Pointer[string]
	// available is closed once Placements can be followed.
	available    chan struct{}
	gracePeriods gracePeriods
}

// Setup adds OCM to mgr. If enabled is false, the result only explains why a Placement can't be followed.
func Setup(mgr manager.Manager, clk clock.WithDelayedExecution, enabled bool) (*OCM, error) {
	o := &OCM{mgr: mgr, clock: clk, available: make(chan struct{}), gracePeriods: newGracePeriods()}
	if !enabled {
		o.unavailable.Store(new("can't be followed, since the hub runs without --ocm: kubectl flotilla install --ocm"))
		return o, nil
	}
	return o, mgr.Add(manager.RunnableFunc(o.run))
}

// run waits for the CRDs, so that a hub without them works as if it had no OCM.
func (o *OCM) run(ctx context.Context) error {
	for !o.crdsInstalled() {
		select {
		case <-ctx.Done():
			return nil
		case <-o.clock.After(crdPollInterval):
		}
	}
	o.unavailable.Store(new(""))
	close(o.available)
	o.mgr.GetLogger().Info("Following Open Cluster Management")
	return setupImport(o.mgr, o.clock)
}

// crdsInstalled looks for OCM's CRDs. The first time that some are missing, it records and logs which.
func (o *OCM) crdsInstalled() bool {
	missing, err := o.missingKinds()
	switch {
	case err != nil:
		o.mgr.GetLogger().Error(err, "Can't look for the CRDs of Open Cluster Management")
	case len(missing) > 0 && o.unavailable.Load() == nil:
		o.mgr.GetLogger().Info("Open Cluster Management isn't installed, so --ocm does nothing yet", "missingCRDs", missing)
		o.unavailable.Store(new(fmt.Sprintf("can't be followed, since the hub's cluster lacks OCM's CRDs for %s", text.List(missing))))
	}
	return err == nil && len(missing) == 0
}

func (o *OCM) missingKinds() (missing []string, err error) {
	for _, obj := range []client.Object{&clusterv1.ManagedCluster{}, &clusterv1beta1.Placement{}, &clusterv1beta1.PlacementDecision{}} {
		gvk, err := apiutil.GVKForObject(obj, o.mgr.GetScheme())
		if err != nil {
			return nil, err
		}
		if _, err := o.mgr.GetRESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version); meta.IsNoMatchError(err) {
			missing = append(missing, gvk.Kind)
		} else if err != nil {
			return nil, err
		}
	}
	return missing, nil
}
