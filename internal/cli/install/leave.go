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

// LeaveOptions are the choices of a departure.
type LeaveOptions struct {
	// Name is the RemoteCluster's.
	Name string
	// Drain moves the spoke's replicas off. If it is nil, what runs there keeps running.
	Drain func(context.Context) error
	// Progress, if set, gets a line for each step.
	Progress io.Writer
}

// Remains is what a cluster may still run after it has left.
type Remains struct {
	Workloads []v1alpha1.WorkloadReference
	// Unlisted counts the orphans beyond those that a RemoteCluster lists.
	Unlisted int
}

// Leave drains a spoke, deletes its RemoteCluster and, unless spoke is nil, removes its agent. What
// remains is known once the RemoteCluster is deleted, even if a later step fails. DefaultTimeout
// applies to each step after the drain.
func Leave(ctx context.Context, hub, spoke *rest.Config, options LeaveOptions) (Remains, error) {
	j := joining{JoinOptions: JoinOptions{Name: options.Name, Progress: options.Progress}}
	if err := j.readHub(ctx, hub); err != nil {
		return Remains{}, atHub(err)
	}
	if spoke != nil {
		if err := j.readSpoke(ctx, spoke); err != nil {
			return Remains{}, fmt.Errorf("on the spoke: %w", err)
		}
		if err := j.mistaken(); err != nil {
			return Remains{}, err
		}
		if err := j.checkOtherNames(ctx); err != nil {
			return Remains{}, err
		}
	}

	var remains Remains
	var err error
	if j.registered != nil {
		if options.Drain != nil && j.registered.DeletionTimestamp == nil {
			if err := j.empty(ctx, options.Drain); err != nil {
				return Remains{}, err
			}
		}
		remains, err = j.deregister(ctx)
	} else if spoke == nil {
		err = fmt.Errorf("there is no RemoteCluster %q: \"kubectl flotilla clusters\" lists them", j.Name)
	}
	if err == nil {
		err = errors.Join(j.dropKubeconfig(ctx), j.recallAgent(ctx, false))
	}
	if err != nil || spoke == nil {
		return remains, err
	}
	if err := UninstallAgent(ctx, spoke, j.Progress); err != nil {
		return remains, fmt.Errorf("on the spoke: %w", err)
	}
	return remains, nil
}

// mistaken catches the slip of a wrong name or context, which would remove another cluster's agent.
func (j *joining) mistaken() error {
	var pinned string
	if j.registered != nil {
		pinned = j.registered.Spec.ClusterID
	}
	switch {
	case j.earlier.Cluster != "" && j.earlier.Cluster != j.Name:
		return fmt.Errorf("the spoke is joined as %q, not as %q: check --spoke-context", j.earlier.Cluster, j.Name)
	case pinned != "" && pinned != j.spokeID:
		return fmt.Errorf("the hub knows another cluster as %q: check --spoke-context, or leave it out", j.Name)
	case pinned == "" && j.earlier.hubID != "" && j.earlier.hubID != j.hubID:
		return errors.New(`the spoke is joined to another hub: check --context, or run "kubectl flotilla uninstall --agent" on the spoke`)
	default:
		return nil
	}
}

func (j *joining) deregister(ctx context.Context) (Remains, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	running, err := j.hub.workloadsOn(ctx, j.Name)
	if err != nil {
		return Remains{}, err
	}
	// The drain may have taken long.
	rc, err := j.hub.findRemoteCluster(ctx, j.Name)
	if err != nil || rc == nil {
		return Remains{}, err
	}
	running = append(running, rc.Status.Orphans...)
	slices.SortFunc(running, func(a, b v1alpha1.WorkloadReference) int { return cmp.Compare(a.String(), b.String()) })
	remains := Remains{Workloads: slices.Compact(running), Unlisted: max(0, int(rc.Status.OrphanCount)-len(rc.Status.Orphans))}

	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &j.registered.UID}}
	if err := j.hub.dynamic.Resource(remoteClusters).Delete(ctx, j.Name, options); client.IgnoreNotFound(err) != nil {
		return Remains{}, fmt.Errorf("deleting the RemoteCluster: %w", err)
	}
	say(j.Progress, "Deleted the RemoteCluster; waiting for the hub to revoke its access")
	return remains, j.explainWait(ctx, awaitNone(ctx, func(ctx context.Context) ([]string, error) {
		rc, err := j.hub.findRemoteCluster(ctx, j.Name)
		// A cluster that OCM still accepts is imported again at once.
		if rc == nil || rc.UID != j.registered.UID {
			return nil, err
		}
		return []string{"the hub to release " + j.Name}, nil
	}))
}

// workloadsOn lists those that have a Bundle on a cluster, and so may have pods there.
func (c cluster) workloadsOn(ctx context.Context, name string) (list []v1alpha1.WorkloadReference, err error) {
	held, err := c.bundlesOf(ctx, name)
	for i := range held {
		if _, runsPods := kinds.Named(held[i].Spec.Workload.Kind); runsPods {
			list = append(list, held[i].Spec.Workload)
		}
	}
	return list, err
}

// empty drains the cluster, and fails unless nothing is left that has a Bundle.
func (j *joining) empty(ctx context.Context, drain func(context.Context) error) error {
	running, err := j.hub.workloadsOn(ctx, j.Name)
	if err != nil {
		return err
	}
	if len(running) > 0 && !isReady(j.registered) {
		return fmt.Errorf("%s isn't Ready, so it can't stop its pods: mend its link, or add --force if it is gone for good", j.Name)
	}
	if err := drain(ctx); err != nil {
		return err
	}
	if running, err = j.hub.workloadsOn(ctx, j.Name); err != nil || len(running) == 0 {
		return err
	}
	left := make([]string, len(running))
	for i, workload := range running {
		left[i] = workload.String()
	}
	return notReady("%s stays joined and drained, since it still has %s.\nMove or delete what is left, or add --force to leave it running", j.Name, text.List(left))
}

// explainWait adds to a timeout that the hub isn't running, if it isn't.
func (j *joining) explainWait(ctx context.Context, err error) error {
	if _, late := errors.AsType[NotReadyError](err); !late {
		return err
	}
	ctx, cancel := afterDeadline(ctx)
	defer cancel()
	if trouble := j.hub.trouble(ctx, hubComponent); trouble != nil {
		return fmt.Errorf("%w\nThe hub isn't running: %w", err, trouble)
	}
	return err
}
