package install

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// Join registers a spoke at the hub, installs its agent, and gives the agent its credentials. The hub's controller
// must be running. WaitReady waits for the agent's first heartbeat.
func Join(ctx context.Context, hub, spoke *rest.Config, options JoinOptions) error {
	if err := options.Validate(); err != nil {
		return err
	}
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	op := operation{JoinOptions: options}
	// 1. Check both clusters, then register the spoke and get its token.
	if err := op.preflight(ctx, hub, spoke); err != nil {
		return err
	}
	creds, err := op.registerAtHub(ctx, hub)
	if err != nil {
		return err
	}
	// 2. Install the agent, and take it over from OCM if OCM delivered it.
	if err := op.awaitRevokedOnSpoke(ctx); err != nil {
		return err
	}
	if err := op.takeOverFromOCM(ctx); err != nil {
		return err
	}
	if err := op.setManifests(ctx); err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	image, err := op.spoke.apply(ctx, deploy.Spoke, settings{image: op.Image, peerImage: op.hub.hubImage(ctx), allowNamespaces: op.AllowNamespaces})
	if err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	progressf(op.Progress, "Applied the agent, with image %s", image)
	if err := op.setNamespaceLabels(ctx); err != nil {
		return err
	}
	if err := op.setLogs(ctx); err != nil {
		return err
	}
	// 3. Give the agent its credentials, and end push mode if it was on.
	if err := writeAgentSecret(ctx, spoke, creds); err != nil {
		return err
	}
	progressf(op.Progress, "Gave the agent credentials for %s", creds.Server)
	if !creds.LongLived {
		if err := op.hub.revokeLongLivedTokens(ctx, names.ClusterNamespace(op.Name)); err != nil {
			return atHub(err)
		}
	}
	return op.endPush(ctx)
}

// preflight reads the hub and the spoke and checks for conflicts. It changes nothing.
func (op *operation) preflight(ctx context.Context, hub, spoke *rest.Config) error {
	if err := op.readHub(ctx, hub); err != nil {
		return atHub(err)
	}
	if err := op.readSpoke(ctx, spoke); err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	if err := op.checkNameConflict(); err != nil {
		return err
	}
	if op.previous.hubID != "" && op.previous.hubID != op.hubID {
		// A rebuilt hub has a new ID too, so this is only a warning.
		progressf(op.Progress, "Warning: the spoke was joined to another hub, at %s, and now leaves it", text.Line(op.previous.Server, 200))
	}
	return op.checkOtherNames(ctx)
}

// checkOtherNames refuses a spoke that the hub knows by another name. In push mode, the spoke has no record of its name.
func (op *operation) checkOtherNames(ctx context.Context) error {
	all, err := op.hub.dynamic.Resource(remoteClusters).List(ctx, metav1.ListOptions{})
	if err != nil {
		return atHub(err)
	}
	for _, rc := range all.Items {
		if id, _, _ := unstructured.NestedString(rc.Object, "spec", "clusterID"); id == op.spokeID && rc.GetName() != op.Name && rc.GetDeletionTimestamp() == nil {
			return fmt.Errorf("the spoke is joined as %q, not as %q: check the name and --spoke-context", rc.GetName(), op.Name)
		}
	}
	return nil
}

// registerAtHub does the hub's side of a join, and returns the agent's credentials.
func (op *operation) registerAtHub(ctx context.Context, hub *rest.Config) (creds agentSecret, err error) {
	if op.remoteCluster != nil && op.remoteCluster.DeletionTimestamp != nil {
		return creds, fmt.Errorf("the RemoteCluster %s is being deleted: try again once it is gone", op.Name)
	}
	creds.hubID = op.hubID
	if creds.Hub, creds.explicitEndpoint, err = op.agentEndpoint(hub); err != nil {
		return creds, err
	}
	creds.Proxy = ptr.Deref(op.HubProxy, op.previous.Proxy)
	reachable, err := op.probeEndpoint(ctx, creds)
	if err != nil {
		return creds, err
	}

	if err := op.register(ctx); err != nil {
		return creds, fmt.Errorf("registering %s at the hub: %w", op.Name, err)
	}
	if err := op.revokeIfReplacing(ctx); err != nil {
		return creds, fmt.Errorf("revoking the credentials of %s: %w", op.Name, err)
	}
	progressf(op.Progress, "Registered %s; waiting for the hub to create its credentials", op.Name)
	if err := op.hub.awaitAccount(ctx, op.Name); err != nil {
		return creds, err
	}
	creds.LongLived = op.wantsLongLivedToken()
	if creds.Token, err = op.issueToken(ctx, op.hub, client.ObjectKey{Namespace: names.ClusterNamespace(op.Name), Name: names.Agent}); err != nil {
		return creds, fmt.Errorf("getting a token for the agent from the hub: %w", err)
	}
	if op.spokeID == "" && op.hadLongLivedToken() && !creds.LongLived && !op.Replace {
		progressf(op.Progress, "Warning: the long-lived token stays valid, since the agent still needs it. To revoke it, add --replace")
	}
	if err := op.resolveClaim(ctx); err != nil {
		return creds, fmt.Errorf("giving the name %s to the cluster: %w", op.Name, err)
	}
	if reachable {
		if err := checkToken(ctx, creds.Hub); err != nil {
			return creds, err
		}
	}
	return creds, nil
}

// operation is a join, an invitation or a leave, with the state that it read before changing anything.
type operation struct {
	JoinOptions

	hub, spoke cluster
	hubID      string
	// spokeID is empty in an invitation, which has no connection to the spoke.
	spokeID string
	// remoteCluster is nil if the name is new.
	remoteCluster *v1alpha1.RemoteCluster
	// previous is what an earlier join left on the spoke.
	previous agentSecret
}

func (op *operation) readHub(ctx context.Context, config *rest.Config) (err error) {
	if op.hub, err = connect(config); err != nil {
		return err
	}
	if op.remoteCluster, err = op.hub.findRemoteCluster(ctx, op.Name); err != nil {
		return err
	}
	op.hubID, err = op.hub.clusterID(ctx)
	return err
}

func (op *operation) readSpoke(ctx context.Context, config *rest.Config) (err error) {
	if op.spoke, err = connect(config); err != nil {
		return err
	}
	if op.spokeID, err = op.spoke.clusterID(ctx); err != nil {
		return err
	}
	op.previous, err = op.spoke.readAgentSecret(ctx)
	return err
}

// checkNameConflict catches a wrong name or context, which would give two clusters the same shares.
func (op *operation) checkNameConflict() error {
	if op.previous.Cluster != "" && op.previous.Cluster != op.Name {
		return fmt.Errorf("the spoke is already joined as %q: check --spoke-context, or use that name. "+
			"To rename it, first run \"kubectl flotilla leave %[1]s\" with that --spoke-context", op.previous.Cluster)
	}
	if op.remoteCluster == nil || op.Replace || op.remoteCluster.Spec.ClusterID == op.spokeID {
		return nil
	}
	if op.remoteCluster.Spec.ClusterID != "" {
		return fmt.Errorf("the hub knows another cluster as %q: check --spoke-context, or choose another name. "+
			"If this one replaces it, add --replace", op.Name)
	}
	sameSpoke := op.previous.hubID == op.hubID
	// Prefer the RemoteCluster's annotation. It is absent if someone has replaced the RemoteCluster from a manifest.
	if recorded, ok := op.remoteCluster.Annotations[annotationSpokeID]; ok {
		sameSpoke = recorded == op.spokeID
	}
	if isReady(op.remoteCluster) && !sameSpoke {
		return fmt.Errorf("another cluster is already joined as %q, and is Ready: check --spoke-context, or choose another name", op.Name)
	}
	return nil
}

// probeEndpoint dials the agent's endpoint from this machine, and reports whether a server responded.
func (op *operation) probeEndpoint(ctx context.Context, creds agentSecret) (reachable bool, err error) {
	if !creds.explicitEndpoint && isLoopback(creds.Server) {
		progressf(op.Progress, "Warning: a pod can't reach the hub at %s, a loopback address; give --hub-url", creds.Server)
	}
	if op.SkipHubCheck {
		return false, nil
	}
	err = checkEndpoint(ctx, creds.Hub)
	if errors.Is(err, errUnreachable) {
		progressf(op.Progress, "Warning: %s is unchecked, since %v", creds.Server, err)
		return false, nil
	}
	return err == nil, err
}
