package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// JoinPush registers a spoke in push mode. It gives the hub a ServiceAccount there with the agent's rights, and
// removes any agent. spokeURL, if set, is the address that the hub should dial.
func JoinPush(ctx context.Context, hub, spoke *rest.Config, spokeURL string, options JoinOptions) error {
	if err := options.Validate(); err != nil {
		return err
	}
	endpoint, err := spokeEndpoint(spoke, spokeURL)
	if err != nil {
		return err
	}
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	op := operation{JoinOptions: options}
	// 1. Check both clusters.
	if err := op.preflight(ctx, hub, spoke); err != nil {
		return err
	}
	if spokeURL == "" && isLoopback(endpoint.Server) {
		progressf(op.Progress, "Warning: a pod can't reach the spoke at %s, a loopback address; give --spoke-url", endpoint.Server)
	}

	// 2. Give the hub a ServiceAccount on the spoke.
	if op.Replace {
		if err := op.spoke.deleteHubAccount(ctx); err != nil {
			return fmt.Errorf("on the spoke: %w", err)
		}
	}
	if err := op.awaitRevokedOnSpoke(ctx); err != nil {
		return err
	}
	base, err := deploy.Spoke.Objects()
	if err != nil {
		return err
	}
	kubeconfig, err := op.spoke.createHubAccount(ctx, base, endpoint)
	if err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	progressf(op.Progress, "Gave the hub an account on the spoke")
	if err := op.setManifests(ctx); err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	// 3. Store its kubeconfig at the hub, and register the spoke.
	if err := op.storeKubeconfig(ctx, hub, kubeconfig); err != nil {
		return atHub(err)
	}
	if err := op.registerForPush(ctx); err != nil {
		return fmt.Errorf("registering %s at the hub: %w", op.Name, err)
	}
	progressf(op.Progress, "Registered %s, for the hub to serve at %s", op.Name, endpoint.Server)

	// 4. Once the hub has reached the spoke, remove any agent.
	if err := op.verifyPush(ctx); err != nil {
		return err
	}
	if err := op.deleteAgentWork(ctx, true); err != nil {
		return fmt.Errorf("taking the agent over from OCM: %w", err)
	}
	// The hub starts once the spoke's agent, if any, has released its Lease.
	err = op.spoke.CoreV1().Secrets(names.AgentNamespace).Delete(ctx, credentials.SecretName, metav1.DeleteOptions{})
	if err = errors.Join(client.IgnoreNotFound(err), op.spoke.delete(ctx, ofKind(base, "Deployment"))); err != nil {
		return fmt.Errorf("removing the agent: %w", err)
	}
	return nil
}

func spokeEndpoint(spoke *rest.Config, url string) (*clientcmdapi.Cluster, error) {
	if spoke.Insecure {
		return nil, errors.New("the spoke's kubeconfig skips TLS verification, so it has no CA to give the hub")
	}
	spoke = rest.CopyConfig(spoke)
	if err := rest.LoadTLSFiles(spoke); err != nil {
		return nil, fmt.Errorf("reading the spoke's CA: %w", err)
	}
	endpoint := &clientcmdapi.Cluster{Server: cmp.Or(url, spoke.Host), CertificateAuthorityData: spoke.CAData, TLSServerName: spoke.ServerName}
	if validateServer(endpoint.Server) != nil {
		return nil, errors.New("the hub needs the spoke's address in the form https://HOST[:PORT][/PATH]: give that as --spoke-url")
	}
	return endpoint, nil
}

// createHubAccount applies the agent's objects except its Deployment, and the hub's ServiceAccount. It returns a
// kubeconfig for the hub.
func (c cluster) createHubAccount(ctx context.Context, base []*unstructured.Unstructured, endpoint *clientcmdapi.Cluster) ([]byte, error) {
	account, err := deploy.Push.Objects()
	if err != nil {
		return nil, err
	}
	for _, object := range slices.Concat(base, account) {
		if object.GetKind() == "Deployment" {
			continue
		}
		if err := c.applyObject(ctx, object); err != nil {
			return nil, fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(firstTokenLifetime.Seconds()))}}
	granted, err := c.CoreV1().ServiceAccounts(names.AgentNamespace).CreateToken(ctx, names.Hub, request, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("getting a token for the hub: %w", err)
	}
	return credentials.Kubeconfig(endpoint, granted.Status.Token)
}

func (op *operation) storeKubeconfig(ctx context.Context, hub *rest.Config, kubeconfig []byte) error {
	// An admission policy may quote the Secret in a warning or a refusal.
	hub = rest.CopyConfig(hub)
	hub.WarningHandlerWithContext = rest.NoWarnings{}
	quiet, err := connect(hub)
	if err != nil {
		return err
	}
	secrets := quiet.CoreV1().Secrets(names.HubNamespace)
	if old, err := secrets.Get(ctx, op.Name, metav1.GetOptions{}); err == nil && old.Data[credentials.KeyKubeconfig] == nil && old.Labels[v1alpha1.LabelCluster] != op.Name {
		return fmt.Errorf("the Secret %s/%s holds something else: delete it, or give the cluster another name", names.HubNamespace, op.Name)
	}
	secret := corev1apply.Secret(op.Name, names.HubNamespace).
		WithLabels(map[string]string{v1alpha1.LabelCluster: op.Name}).
		WithData(map[string][]byte{credentials.KeyKubeconfig: kubeconfig})
	if _, err := secrets.Apply(ctx, secret, applyOptions); err != nil {
		return fmt.Errorf("writing Secret %s/%s: %s", names.HubNamespace, op.Name, cmp.Or(apierrors.ReasonForError(err), "no answer"))
	}
	return nil
}

func (op *operation) registerForPush(ctx context.Context) error {
	if err := op.register(ctx); err != nil {
		return err
	}
	if err := op.revokeIfReplacing(ctx); err != nil {
		return err
	}
	if op.Replace && op.remoteCluster != nil {
		// Until the hub has created a new ServiceAccount, the old agent could still write status.
		if err := op.hub.awaitAccount(ctx, op.Name); err != nil {
			return err
		}
	}
	if err := op.resolveClaim(ctx); err != nil {
		return err
	}
	return op.patchRemoteCluster(ctx, fmt.Sprintf(`{"spec":{"kubeconfigSecretRef":{"name":%q}}}`, op.Name))
}

// verifyPush checks that the hub can reach the spoke before a working agent is removed. Otherwise the spoke would
// turn Silent.
func (op *operation) verifyPush(ctx context.Context) error {
	if op.previous.Cluster == "" || op.remoteCluster == nil || !isReady(op.remoteCluster) {
		return nil
	}
	var pushError string
	verifyCtx, cancel := context.WithTimeout(ctx, 2*connectGracePeriod)
	defer cancel()
	err := awaitNone(verifyCtx, func(ctx context.Context) ([]string, error) {
		rc, err := op.hub.findRemoteCluster(ctx, op.Name)
		if err != nil || rc == nil {
			return nil, err
		}
		if pushError = rc.Status.PushError; rc.Status.PushReason == v1alpha1.PushLeaseHeld || op.spoke.hubHasLease(ctx) {
			return nil, nil
		}
		return []string{"the hub to reach the spoke"}, nil
	})
	if err == nil {
		return nil
	}
	ctx, cancel = afterDeadline(ctx)
	defer cancel()
	return errors.Join(fmt.Errorf("the hub didn't reach the spoke, so its agent stays; check --spoke-url. %s", text.Line(pushError, v1alpha1.MaxMessageLength)),
		op.rollBackPush(ctx))
}

// rollBackPush revokes the hub's credentials for the spoke. Once the RemoteCluster no longer names them, nothing else would.
func (op *operation) rollBackPush(ctx context.Context) error {
	if err := op.patchRemoteCluster(ctx, `{"spec":{"kubeconfigSecretRef":null}}`); err != nil {
		return err
	}
	return errors.Join(op.deleteKubeconfig(ctx), op.spoke.deleteHubAccount(ctx))
}

func (c cluster) hubHasLease(ctx context.Context) bool {
	lease, err := c.CoordinationV1().Leases(names.AgentNamespace).Get(ctx, names.Agent, metav1.GetOptions{})
	return err == nil && strings.HasPrefix(ptr.Deref(lease.Spec.HolderIdentity, ""), names.Hub+"-")
}

// endPush hands a cluster in push mode over to its new agent.
func (op *operation) endPush(ctx context.Context) error {
	if op.remoteCluster == nil || op.remoteCluster.Spec.KubeconfigSecretRef == nil {
		return nil
	}
	if err := op.patchRemoteCluster(ctx, `{"spec":{"kubeconfigSecretRef":null}}`); err != nil {
		return err
	}
	progressf(op.Progress, "Ended push mode")
	if err := op.deleteKubeconfigIfPush(ctx); err != nil {
		return err
	}
	// The hub needs its ServiceAccount to release the Lease. Otherwise the agent must wait for the Lease to expire.
	releaseCtx, cancel := context.WithTimeout(ctx, connectGracePeriod)
	defer cancel()
	_ = awaitNone(releaseCtx, func(ctx context.Context) ([]string, error) {
		if !op.spoke.hubHasLease(ctx) {
			return nil, nil
		}
		return []string{"the hub to release the Lease"}, nil
	})
	return op.spoke.deleteHubAccount(ctx)
}

// deleteHubAccount deletes the hub's ServiceAccount on a spoke. Its Role stays, for awaitRevokedTokens.
func (c cluster) deleteHubAccount(ctx context.Context) error {
	account, err := deploy.Push.Objects()
	if err != nil {
		return err
	}
	return c.delete(ctx, exceptKind(account, "Role"))
}

// deleteKubeconfigIfPush deletes the kubeconfig that JoinPush stored, if the cluster is in push mode.
func (op *operation) deleteKubeconfigIfPush(ctx context.Context) error {
	if op.remoteCluster == nil || op.remoteCluster.Spec.KubeconfigSecretRef == nil {
		return nil
	}
	return op.deleteKubeconfig(ctx)
}

func (op *operation) deleteKubeconfig(ctx context.Context) error {
	return op.hub.CoreV1().Secrets(names.HubNamespace).DeleteCollection(ctx, metav1.DeleteOptions{},
		metav1.ListOptions{LabelSelector: v1alpha1.LabelCluster + "=" + op.Name})
}
