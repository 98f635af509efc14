package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// LeaveOptions configure Leave.
type LeaveOptions struct {
	// Name is the RemoteCluster's name.
	Name string
	// Drain moves the spoke's replicas to other clusters. If Drain is nil, the spoke's pods keep running.
	Drain func(context.Context) error
	// Progress, if set, gets a line for each step.
	Progress io.Writer
}

// Leftovers are what a cluster may still run after it has left.
type Leftovers struct {
	Workloads []v1alpha1.WorkloadReference
	// Unlisted counts the orphans beyond those that a RemoteCluster lists.
	Unlisted int
	// AgentRecalled is true if OCM, which delivered the agent, now removes it.
	AgentRecalled bool
}

// Leave drains a spoke and deletes its RemoteCluster. Unless spoke is nil, it also removes the agent. Once the
// RemoteCluster is deleted, Leave returns the leftovers even if a later step fails. DefaultTimeout applies to each
// step after the drain.
func Leave(ctx context.Context, hub, spoke *rest.Config, options LeaveOptions) (Leftovers, error) {
	op := operation{JoinOptions: JoinOptions{Name: options.Name, Progress: options.Progress}}
	if err := op.readHub(ctx, hub); err != nil {
		return Leftovers{}, atHub(err)
	}
	if spoke != nil {
		if err := op.readSpoke(ctx, spoke); err != nil {
			return Leftovers{}, fmt.Errorf("on the spoke: %w", err)
		}
		if err := op.checkSameSpoke(); err != nil {
			return Leftovers{}, err
		}
		if err := op.checkOtherNames(ctx); err != nil {
			return Leftovers{}, err
		}
	}

	work, err := op.liveAgentWork(ctx)
	if err != nil {
		return Leftovers{}, atHub(err)
	}

	var leftovers Leftovers
	if op.remoteCluster != nil {
		if options.Drain != nil && op.remoteCluster.DeletionTimestamp == nil {
			if err := op.drainFully(ctx, options.Drain); err != nil {
				return Leftovers{}, err
			}
		}
		leftovers, err = op.deregister(ctx)
	} else if spoke == nil && work == nil {
		err = fmt.Errorf("there is no RemoteCluster %q: \"kubectl flotilla clusters\" lists them", op.Name)
	}
	if err == nil {
		err = op.deleteKubeconfigIfPush(ctx)
	}
	switch {
	case err != nil || work == nil:
	case spoke == nil:
		err = op.recallAgent(ctx)
		leftovers.AgentRecalled = err == nil
	default:
		// OCM only has to stop delivering the agent.
		err = op.deleteAgentWork(ctx)
	}
	if err != nil || spoke == nil {
		return leftovers, err
	}
	if err := UninstallAgent(ctx, spoke, op.Progress); err != nil {
		return leftovers, fmt.Errorf("on the spoke: %w", err)
	}
	return leftovers, nil
}

// checkSameSpoke catches a wrong name or context, which would remove another cluster's agent.
func (op *operation) checkSameSpoke() error {
	var pinned string
	if op.remoteCluster != nil {
		pinned = op.remoteCluster.Spec.ClusterID
	}
	switch {
	case op.previous.Cluster != "" && op.previous.Cluster != op.Name:
		return fmt.Errorf("the spoke is joined as %q, not as %q: check --spoke-context", op.previous.Cluster, op.Name)
	case pinned != "" && pinned != op.spokeID:
		return fmt.Errorf("the hub knows another cluster as %q: check --spoke-context, or leave it out", op.Name)
	case pinned == "" && op.previous.hubID != "" && op.previous.hubID != op.hubID:
		return errors.New(`the spoke is joined to another hub: check --context, or run "kubectl flotilla uninstall --agent" on the spoke`)
	default:
		return nil
	}
}

func (op *operation) deregister(ctx context.Context) (Leftovers, error) {
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	running, err := op.hub.workloadsOn(ctx, op.Name)
	if err != nil {
		return Leftovers{}, err
	}
	// Read the RemoteCluster again, since the drain may have taken long.
	rc, err := op.hub.findRemoteCluster(ctx, op.Name)
	if err != nil || rc == nil {
		return Leftovers{}, err
	}
	running = append(running, rc.Status.Orphans...)
	slices.SortFunc(running, func(a, b v1alpha1.WorkloadReference) int { return cmp.Compare(a.String(), b.String()) })
	leftovers := Leftovers{Workloads: slices.Compact(running), Unlisted: max(0, int(rc.Status.OrphanCount)-len(rc.Status.Orphans))}

	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &op.remoteCluster.UID}}
	if err := op.hub.dynamic.Resource(remoteClusters).Delete(ctx, op.Name, options); client.IgnoreNotFound(err) != nil {
		return Leftovers{}, fmt.Errorf("deleting the RemoteCluster: %w", err)
	}
	progressf(op.Progress, "Deleted the RemoteCluster; waiting for the hub to revoke its credentials")
	return leftovers, op.explainWait(ctx, awaitNone(ctx, func(ctx context.Context) ([]string, error) {
		rc, err := op.hub.findRemoteCluster(ctx, op.Name)
		// A cluster that OCM still accepts is imported again at once.
		if rc == nil || rc.UID != op.remoteCluster.UID {
			return nil, err
		}
		return []string{"the hub to release " + op.Name}, nil
	}))
}

// workloadsOn lists the workloads that have a Bundle on a cluster, and so may have pods there.
func (c cluster) workloadsOn(ctx context.Context, name string) (list []v1alpha1.WorkloadReference, err error) {
	bundles, err := c.bundlesOf(ctx, name)
	for i := range bundles {
		if _, runsPods := kinds.Named(bundles[i].Spec.Workload.Kind); runsPods {
			list = append(list, bundles[i].Spec.Workload)
		}
	}
	return list, err
}

// drainFully drains the cluster, and fails if any workload still has a Bundle there.
func (op *operation) drainFully(ctx context.Context, drain func(context.Context) error) error {
	running, err := op.hub.workloadsOn(ctx, op.Name)
	if err != nil {
		return err
	}
	if len(running) > 0 && !isReady(op.remoteCluster) {
		return fmt.Errorf("%s isn't Ready, so it can't stop its pods: fix its connection, or add --force if it is gone for good", op.Name)
	}
	if err := drain(ctx); err != nil {
		return err
	}
	if running, err = op.hub.workloadsOn(ctx, op.Name); err != nil || len(running) == 0 {
		return err
	}
	left := make([]string, len(running))
	for i, workload := range running {
		left[i] = workload.String()
	}
	return notReady("%s stays joined and drained, since it still has %s.\nMove or delete what is left, or add --force to leave it running", op.Name, text.List(left))
}

// explainWait adds a cause to a timeout, if the hub isn't running.
func (op *operation) explainWait(ctx context.Context, err error) error {
	if _, timedOut := errors.AsType[NotReadyError](err); !timedOut {
		return err
	}
	ctx, cancel := afterDeadline(ctx)
	defer cancel()
	if problem := op.hub.diagnose(ctx, hubComponent); problem != nil {
		return fmt.Errorf("%w\nThe hub isn't running: %w", err, problem)
	}
	return err
}
