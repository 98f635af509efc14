package install

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// Join registers a spoke at the hub, installs its agent and gives that its credentials. The hub
// controller must be running. WaitReady waits for the agent's first heartbeat.
func Join(ctx context.Context, hub, spoke *rest.Config, options JoinOptions) error {
	if err := options.Validate(); err != nil {
		return err
	}
	ctx, cancel := bounded(ctx)
	defer cancel()
	j := joining{JoinOptions: options}
	if err := j.survey(ctx, hub, spoke); err != nil {
		return err
	}
	access, err := j.admit(ctx, hub)
	if err != nil {
		return err
	}
	if err := j.awaitRevokedOnSpoke(ctx); err != nil {
		return err
	}
	if err := j.recallAgent(ctx, true); err != nil {
		return fmt.Errorf("taking the agent over from OCM: %w", err)
	}
	if err := j.setManifests(ctx); err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	image, err := j.spoke.apply(ctx, deploy.Spoke, settings{image: j.Image, peerImage: j.hub.hubImage(ctx), allowNamespaces: j.AllowNamespaces})
	if err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	say(j.Progress, "Applied the agent, with image %s", image)
	if err := storeAccess(ctx, spoke, access); err != nil {
		return err
	}
	say(j.Progress, "Gave the agent credentials for %s", access.Server)
	return j.endPush(ctx)
}

// survey reads both sides, and changes neither.
func (j *joining) survey(ctx context.Context, hub, spoke *rest.Config) error {
	if err := j.readHub(ctx, hub); err != nil {
		return atHub(err)
	}
	if err := j.readSpoke(ctx, spoke); err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	if err := j.conflict(); err != nil {
		return err
	}
	if j.earlier.hubID != "" && j.earlier.hubID != j.hubID {
		// A rebuilt hub is another one too, so this can't be refused.
		say(j.Progress, "Warning: the spoke was joined to another hub, at %s, and now leaves it", text.Line(j.earlier.Server, 200))
	}
	return j.checkOtherNames(ctx)
}

// checkOtherNames refuses a spoke that the hub knows by another name. In push mode, only the hub can tell.
func (j *joining) checkOtherNames(ctx context.Context) error {
	all, err := j.hub.dynamic.Resource(remoteClusters).List(ctx, metav1.ListOptions{})
	if err != nil {
		return atHub(err)
	}
	for _, rc := range all.Items {
		if id, _, _ := unstructured.NestedString(rc.Object, "spec", "clusterID"); id == j.spokeID && rc.GetName() != j.Name && rc.GetDeletionTimestamp() == nil {
			return fmt.Errorf("the spoke is joined as %q, not as %q: check the name and --spoke-context", rc.GetName(), j.Name)
		}
	}
	return nil
}

// admit does the hub's side of a join, and returns the agent's credentials.
func (j *joining) admit(ctx context.Context, hub *rest.Config) (access membership, err error) {
	if j.registered != nil && j.registered.DeletionTimestamp != nil {
		return access, fmt.Errorf("the RemoteCluster %s is being deleted: try again once it is gone", j.Name)
	}
	access.hubID = j.hubID
	if access.Hub, access.chosen, err = j.route(hub); err != nil {
		return access, err
	}
	reachable, err := j.probe(ctx, access)
	if err != nil {
		return access, err
	}

	if err := j.register(ctx); err != nil {
		return access, fmt.Errorf("registering %s at the hub: %w", j.Name, err)
	}
	if err := j.revoke(ctx); err != nil {
		return access, fmt.Errorf("revoking the credentials of %s: %w", j.Name, err)
	}
	say(j.Progress, "Registered %s; waiting for the hub to create its access", j.Name)
	if access.Token, err = j.hub.issueToken(ctx, j.Name); err != nil {
		return access, err
	}
	if err := j.settleName(ctx); err != nil {
		return access, fmt.Errorf("giving the name %s to the cluster: %w", j.Name, err)
	}
	if reachable {
		if err := checkAccess(ctx, access.Hub); err != nil {
			return access, err
		}
	}
	return access, nil
}

// joining is a join and what it found on both sides before changing either.
type joining struct {
	JoinOptions

	hub, spoke cluster
	hubID      string
	// spokeID is empty in an invitation, which never sees the spoke.
	spokeID string
	// registered is nil if the name is new.
	registered *v1alpha1.RemoteCluster
	earlier    membership
}

func (j *joining) readHub(ctx context.Context, config *rest.Config) (err error) {
	if j.hub, err = connect(config); err != nil {
		return err
	}
	if j.registered, err = j.hub.findRemoteCluster(ctx, j.Name); err != nil {
		return err
	}
	j.hubID, err = j.hub.identity(ctx)
	return err
}

func (j *joining) readSpoke(ctx context.Context, config *rest.Config) (err error) {
	if j.spoke, err = connect(config); err != nil {
		return err
	}
	if j.spokeID, err = j.spoke.identity(ctx); err != nil {
		return err
	}
	j.earlier, err = j.spoke.membership(ctx)
	return err
}

// conflict catches the slip of a wrong name or context, which would give two clusters one share.
func (j *joining) conflict() error {
	if j.earlier.Cluster != "" && j.earlier.Cluster != j.Name {
		return fmt.Errorf("the spoke is already joined as %q: check --spoke-context, or use that name. "+
			"To rename it, first run \"kubectl flotilla leave %[1]s\" with that --spoke-context", j.earlier.Cluster)
	}
	if j.registered == nil || j.Replace || j.registered.Spec.ClusterID == j.spokeID {
		return nil
	}
	if j.registered.Spec.ClusterID != "" {
		return fmt.Errorf("the hub knows another cluster as %q: check --spoke-context, or choose another name. "+
			"If this one replaces it, add --replace", j.Name)
	}
	sameSpoke := j.earlier.hubID == j.hubID
	// The hub's record is the better witness, but replacing the RemoteCluster's manifest drops it.
	if recorded, ok := j.registered.Annotations[annotationSpokeID]; ok {
		sameSpoke = recorded == j.spokeID
	}
	if isReady(j.registered) && !sameSpoke {
		return fmt.Errorf("another cluster is already joined as %q, and is Ready: check --spoke-context, or choose another name", j.Name)
	}
	return nil
}

// probe tries the agent's route from this machine, and reports whether anything answered.
func (j *joining) probe(ctx context.Context, access membership) (reachable bool, err error) {
	if !access.chosen && isLoopback(access.Server) {
		say(j.Progress, "Warning: a pod can't reach the hub at %s, a loopback address; give --hub-url", access.Server)
	}
	if j.SkipHubCheck {
		return false, nil
	}
	err = checkRoute(ctx, access.Hub)
	if errors.Is(err, errOutOfReach) {
		say(j.Progress, "Warning: %s is unchecked, since %v", access.Server, err)
		return false, nil
	}
	return err == nil, err
}
