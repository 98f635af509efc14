package install

import (
	"context"
	"errors"
	"fmt"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// pushState is how a cluster was served before a JoinPush. It is zero for a new name.
type pushState struct {
	registered, ready bool
	// secret is the name in spec.kubeconfigSecretRef, and is empty unless the cluster is in push mode.
	secret string
	// otherSpoke is true if the name belongs to another cluster, which this one replaces.
	otherSpoke bool
	// served is true if the hub itself serves this very spoke, without an error.
	served bool
}

func pushStateOf(rc *v1alpha1.RemoteCluster, spokeID string) pushState {
	if rc == nil {
		return pushState{}
	}
	s := pushState{registered: true, ready: isReady(rc), otherSpoke: rc.Spec.ClusterID != "" && rc.Spec.ClusterID != spokeID}
	if ref := rc.Spec.KubeconfigSecretRef; ref != nil {
		s.secret = ref.Name
	}
	s.served = s.usesAccount() && rc.Status.PushError == ""
	return s
}

// usesAccount reports whether the hub's account on this spoke must outlive a failed trial, whose rollback needs its token.
func (s pushState) usesAccount() bool {
	return s.secret != "" && s.ready && !s.otherSpoke
}

// needsTrial reports whether the join would give up something that works, or may work again, for an unproven address.
func (s pushState) needsTrial(replace, sameEndpoint bool) bool {
	switch {
	case s.served:
		return !sameEndpoint
	case s.ready:
		return true
	default:
		// A silent agent or another cluster may return, but not once it is revoked.
		return replace && s.registered && (s.secret == "" || s.otherSpoke)
	}
}

// switchKubeconfig has the hub serve the spoke with a new kubeconfig. Where a mistake would cost something, it
// waits until the hub has reached the spoke, and otherwise puts everything back.
func (op *operation) switchKubeconfig(ctx context.Context, hub *rest.Config, before pushState, stored, kubeconfig []byte) error {
	if !before.needsTrial(op.Replace, before.secret == op.Name && sameEndpoint(stored, kubeconfig)) {
		return op.startPush(ctx, hub, kubeconfig)
	}
	failure := op.tryKubeconfig(ctx, hub, before, kubeconfig)
	if failure == nil {
		return nil
	}
	kept := "its agent stays"
	if before.secret != "" {
		kept = "it keeps its earlier kubeconfig"
	}
	if op.Replace {
		kept += ", and --replace has revoked nothing at the hub"
	}
	ctx, cancel := afterDeadline(ctx)
	defer cancel()
	if err := op.rollBackPush(ctx, hub, before, stored); err != nil {
		return fmt.Errorf("the hub didn't reach the spoke: %w\nUndoing the change failed too, so run join again: %w", failure, err)
	}
	return fmt.Errorf("the hub didn't reach %s, so %s; check --spoke-url.\n%w", op.Name, kept, failure)
}

func sameEndpoint(a, b []byte) bool {
	hash := func(kubeconfig []byte) string {
		// An unreadable kubeconfig has an empty hash.
		config, _ := credentials.ToSpoke{}.Read(&corev1.Secret{Data: map[string][]byte{credentials.KeyKubeconfig: kubeconfig}})
		return config.ConfigHash
	}
	return hash(a) == hash(b)
}

// tryKubeconfig returns nil once the hub has taken the spoke's Lease, or has found that an agent holds it.
func (op *operation) tryKubeconfig(ctx context.Context, hub *rest.Config, before pushState, kubeconfig []byte) error {
	progressf(op.Progress, "Waiting for the hub to reach the spoke")
	// Otherwise the Lease or status of an earlier connection, such as a failed trial's, would pass for this one's.
	cleared, err := op.stopPush(ctx)
	if err != nil {
		return err
	}
	// Outside push mode, stopPush changed no spec, so even a running hub may leave an old error in place.
	if !cleared && before.secret != "" {
		return fmt.Errorf("the hub hasn't ended its earlier connection: see %q", hubComponent.logs())
	}
	earlier, err := op.spoke.agentLease(ctx)
	if err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	if err := op.startPush(ctx, hub, kubeconfig); err != nil {
		return err
	}

	failure := fmt.Errorf("the hub has reported nothing: see %q", hubComponent.logs())
	ctx, cancel := context.WithTimeout(ctx, 2*connectGracePeriod)
	defer cancel()
	err = awaitNone(ctx, func(ctx context.Context) ([]string, error) {
		rc, err := op.hub.findRemoteCluster(ctx, op.Name)
		if err != nil {
			return nil, err
		}
		if rc == nil {
			return nil, errors.New("the RemoteCluster was deleted meanwhile")
		}
		lease, err := op.spoke.agentLease(ctx)
		if rc.Status.PushReason == v1alpha1.PushLeaseHeld || err == nil && op.heldByThisHub(lease) && lease.ResourceVersion != earlier.ResourceVersion {
			return nil, nil
		}
		if rc.Status.PushError != "" {
			failure = errors.New(text.Line(rc.Status.PushError, v1alpha1.MaxMessageLength))
		}
		// Don't wait out a wrong address: a cluster in push mode isn't served meanwhile.
		if rc.Status.PushReason == v1alpha1.PushUnreachable || rc.Status.PushReason == v1alpha1.PushTimeout {
			return nil, failure
		}
		return []string{"the hub to reach the spoke"}, nil
	})
	if err != nil && ctx.Err() != nil {
		return failure
	}
	return err
}

// stopPush ends push mode, and gives the hub time to release the spoke's Lease and to clear its error.
// cleared is true if the status has no error left.
func (op *operation) stopPush(ctx context.Context) (cleared bool, err error) {
	if err := op.setKubeconfigRef(ctx, ""); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectGracePeriod)
	defer cancel()
	// A hub that can't reach the spoke can't release the Lease, which then expires.
	_ = awaitNone(ctx, func(ctx context.Context) ([]string, error) {
		rc, err := op.hub.findRemoteCluster(ctx, op.Name)
		if rc == nil {
			return nil, err
		}
		cleared = rc.Status.PushError == ""
		lease, err := op.spoke.agentLease(ctx)
		if err != nil || cleared && !op.heldByThisHub(lease) {
			return nil, err
		}
		return []string{"the hub to stop serving the spoke"}, nil
	})
	return cleared, nil
}

// rollBackPush restores the earlier kubeconfig, if any. It revokes an account that the RemoteCluster no longer
// leads to, since nothing else would.
func (op *operation) rollBackPush(ctx context.Context, hub *rest.Config, before pushState, stored []byte) error {
	errs := []error{op.setKubeconfigRef(ctx, before.secret)}
	if before.secret == op.Name && stored != nil {
		errs = append(errs, op.storeKubeconfig(ctx, hub, stored))
	} else {
		errs = append(errs, op.deleteKubeconfig(ctx))
	}
	if before.secret == "" || before.otherSpoke {
		errs = append(errs, op.spoke.deleteHubAccount(ctx))
	}
	return errors.Join(errs...)
}

// agentLease returns the Lease of the spoke's one writer. It is empty if there is none.
func (c cluster) agentLease(ctx context.Context) (*coordinationv1.Lease, error) {
	lease, err := c.CoordinationV1().Leases(names.AgentNamespace).Get(ctx, names.Agent, metav1.GetOptions{})
	if err != nil {
		return &coordinationv1.Lease{}, client.IgnoreNotFound(err)
	}
	return lease, nil
}

func (op *operation) heldByThisHub(lease *coordinationv1.Lease) bool {
	return ptr.Deref(lease.Spec.HolderIdentity, "") == names.Hub+"-"+op.hubID+"-"+op.Name
}

// hubHasLease is true for any hub.
func (c cluster) hubHasLease(ctx context.Context) bool {
	lease, _ := c.agentLease(ctx)
	return strings.HasPrefix(ptr.Deref(lease.Spec.HolderIdentity, ""), names.Hub+"-")
}
