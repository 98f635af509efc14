package ui

import (
	"cmp"
	"context"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
	"github.com/flotilla-fleet/flotilla/internal/view/query"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

const (
	probeInterval = 2 * time.Second
	probeTimeout  = 5 * time.Second
)

// Source is all that the page can read.
type Source interface {
	Snapshot() Snapshot
	Details(w *view.Workload) (*Details, error)
	Drain(cluster string, workloads *view.Overview) (*view.Drain, error)
	Pods(ctx context.Context, w *view.Workload, on string) (*view.Pods, error)
	Logs(ctx context.Context, w *view.Workload, r query.LogRequest, deliver func(view.LogChunk) error) error
}

// Snapshot is the last known state of the fleet.
type Snapshot struct {
	*view.Dashboard
	// Err says why the hub can't be read now. The Dashboard was then last known to be current at AsOf.
	Err  error
	AsOf time.Time
}

// Details is what a workload's page shows beyond the workload's status.
type Details struct {
	*view.Detail
	// History is nil if it can't be read.
	History *view.History
}

// HubSource reads from a hub. All tabs share its watches.
type HubSource struct {
	*query.Client

	scope     view.Scope
	dashboard *watched[*view.Dashboard]
	details   *watchedPages[*Details]
	drains    *watchedPages[*view.Drain]

	mu       sync.Mutex
	probeErr error
	// answered is when the hub last answered a probe.
	answered, asOf time.Time
}

// NewHubSource loads the fleet, and watches it until ctx ends.
func NewHubSource(ctx context.Context, config *rest.Config, scope view.Scope) (*HubSource, error) {
	s := &HubSource{
		scope: scope, answered: time.Now(),
		details: newWatchedPages[*Details](ctx, config), drains: newWatchedPages[*view.Drain](ctx, config),
	}
	var err error
	if s.Client, err = query.New(config); err != nil {
		return nil, err
	}
	if s.dashboard, err = newWatched[*view.Dashboard](ctx, config); err != nil {
		return nil, err
	}
	if err := s.Snapshot().Err; err != nil {
		s.dashboard.stop()
		return nil, err
	}
	go s.maintain(ctx)
	return s, nil
}

// maintain ends idle watches, and probes the hub: a watch on a connection that hangs just looks quiet.
func (s *HubSource) maintain(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-time.After(probeInterval):
			s.details.closeIdle(now)
			s.drains.closeIdle(now)
			s.probe(ctx)
		}
	}
}

func (s *HubSource) probe(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := s.dashboard.hub.Serves(ctx, v1alpha1.GroupVersion.WithKind("RemoteCluster"))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.probeErr = err; err == nil {
		s.answered = time.Now()
	}
}

// Snapshot implements Source.
func (s *HubSource) Snapshot() Snapshot {
	dashboard, err := s.dashboard.get(func(ctx context.Context, hub *read.Hub) (*view.Dashboard, error) {
		return load.Dashboard(ctx, hub, s.scope)
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.asOf = s.answered
	}
	return Snapshot{Dashboard: dashboard, Err: cmp.Or(s.probeErr, err), AsOf: s.asOf}
}

// Details implements Source.
func (s *HubSource) Details(w *view.Workload) (*Details, error) {
	page, err := s.details.open(view.QualifiedName(w.WorkloadReference))
	if err != nil {
		return nil, err
	}
	return page.get(func(ctx context.Context, hub *read.Hub) (*Details, error) {
		kind, _ := view.ParseKind(w.Kind)
		detail, err := load.Detail(ctx, hub, view.Scope{Namespace: w.Namespace, Kinds: []view.Kind{kind}, Name: w.Name})
		if err != nil {
			return nil, err
		}
		details := &Details{Detail: detail}
		if detail.RunsPods() {
			if details.History, err = load.History(ctx, hub, &detail.Workload); err != nil {
				detail.Warnings = append(detail.Warnings, "Its revisions can't be read: "+err.Error())
			}
		}
		return details, nil
	})
}

// Drain implements Source.
func (s *HubSource) Drain(cluster string, workloads *view.Overview) (*view.Drain, error) {
	page, err := s.drains.open(cluster)
	if err != nil {
		return nil, err
	}
	return page.get(func(ctx context.Context, hub *read.Hub) (*view.Drain, error) {
		return load.ClusterDrain(ctx, hub, cluster, workloads)
	})
}
