package autoscalers

import (
	"context"
	"sync"

	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/autoscale"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Reports has each cluster's latest usage report, with the time of its arrival. A report triggers no reconcile.
type Reports struct {
	clock clock.PassiveClock

	mu          sync.RWMutex
	byNamespace map[string]autoscale.Report
}

// SortReport is the cache transform that Reports needs.
func SortReport(in any) (any, error) {
	if report, ok := in.(*v1alpha1.UsageReport); ok {
		autoscale.SortEntries(&report.Status)
	}
	return process.TrimMetadata(in)
}

// WatchReports follows the UsageReports in from. It runs in a standby hub too, which so knows their ages when it takes over.
func WatchReports(ctx context.Context, from cache.Cache, clk clock.PassiveClock) (*Reports, error) {
	informer, err := from.GetInformer(ctx, &v1alpha1.UsageReport{})
	if err != nil {
		return nil, err
	}
	r := &Reports{clock: clk, byNamespace: map[string]autoscale.Report{}}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: r.record, UpdateFunc: func(_, after any) { r.record(after) }, DeleteFunc: r.forget,
	})
	return r, err
}

func (r *Reports) record(event any) {
	report, ok := cached.FromEvent[*v1alpha1.UsageReport](event)
	if !ok {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.byNamespace[report.Namespace]
	// The first version that the hub sees may be of any age.
	if known.Status != nil && !known.Status.ReportedAt.Equal(&report.Status.ReportedAt) {
		known.Arrived = r.clock.Now()
	}
	known.Status = &report.Status
	r.byNamespace[report.Namespace] = known
}

func (r *Reports) forget(event any) {
	if report, ok := cached.FromEvent[*v1alpha1.UsageReport](event); ok {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.byNamespace, report.Namespace)
	}
}

// Of returns a cluster's report, which is shared with the cache.
func (r *Reports) Of(cluster string) autoscale.Report {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byNamespace[names.ClusterNamespace(cluster)]
}
