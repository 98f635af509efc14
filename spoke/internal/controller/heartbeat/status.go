package heartbeat

import (
	"context"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// statusReporter writes the agent's part of the RemoteCluster's status. It writes in the background, so that a
// slow write doesn't make a healthy cluster Silent.
type statusReporter struct {
	hub      *provider.Hub
	capacity *capacityReporter
	clock    clock.Clock

	// writing delivers the result of the write in progress. It is nil if there is none.
	writing chan error
	// described is true once this connection has described the cluster.
	described bool
}

// report starts a write, unless one is in progress. The hub plans as soon as it sees a heartbeat, so report waits for
// the write, but no longer than limit. The exception is a connection's first description: without its list of
// orphans, a restored hub would plan blindly.
func (r *statusReporter) report(ctx context.Context, rc *v1alpha1.RemoteCluster, d description, limit time.Duration) error {
	if len(r.writing) > 0 {
		// An earlier write has ended since.
		r.writing = nil
	}
	if r.writing == nil {
		done := make(chan error, 1)
		r.writing = done
		go func() { done <- r.write(ctx, rc, d) }()
	}
	if !r.described {
		err := <-r.writing
		r.writing, r.described = nil, err == nil
		return err
	}
	select {
	case <-r.writing: //nolint:errcheck // write has logged it, and a later description mustn't cost a heartbeat.
		r.writing = nil
	case <-r.clock.After(limit):
	}
	return nil
}

// write returns the error of the description. The hub can do without a capacity report.
func (r *statusReporter) write(ctx context.Context, rc *v1alpha1.RemoteCluster, d description) error {
	attempt := func(what string, write func(context.Context) error) error {
		call, cancel := context.WithTimeout(ctx, process.CallTimeout)
		defer cancel()
		err := write(call)
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Skipped "+what)
		}
		return err
	}
	_ = attempt("a capacity report", func(ctx context.Context) error { return r.capacity.report(ctx, rc) })
	return attempt("the cluster's description", func(ctx context.Context) error { return reportCluster(ctx, r.hub, rc, d) })
}
