package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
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
	before := pushStateOf(op.remoteCluster, op.spokeID)
	stored, err := op.storedKubeconfig(ctx)
	if err != nil {
		return atHub(err)
	}
	if spokeURL == "" {
		if spokeURL, err = op.earlierSpokeURL(ctx); err != nil {
			return atHub(err)
		}
		endpoint.Server = cmp.Or(spokeURL, endpoint.Server)
	}
	if spokeURL == "" && isLoopback(endpoint.Server) {
		progressf(op.Progress, "Warning: a pod can't reach the spoke at %s, a loopback address; give --spoke-url", endpoint.Server)
	}

	// 2. Give the hub a ServiceAccount on the spoke. One that the hub may be using is replaced only after step 3.
	kubeconfig, err := op.grantHubAccount(ctx, endpoint, op.Replace && !before.usesAccount())
	if err != nil {
		return err
	}
	if err := op.setManifests(ctx); err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	if err := op.setNamespaceLabels(ctx); err != nil {
		return err
	}
	if err := op.setLogs(ctx); err != nil {
		return err
	}
	// 3. Register the spoke, and have the hub dial it.
	if err := op.register(ctx); err != nil {
		return fmt.Errorf("registering %s at the hub: %w", op.Name, err)
	}
	if err := op.switchKubeconfig(ctx, hub, before, stored, kubeconfig); err != nil {
		return err
	}
	if err := op.recordSpokeURL(ctx, spokeURL); err != nil {
		return atHub(err)
	}
	progressf(op.Progress, "Registered %s, for the hub to serve at %s", op.Name, endpoint.Server)

	// 4. Only now revoke and remove what served the cluster before.
	if err := op.revokeIfReplacing(ctx); err != nil {
		return fmt.Errorf("revoking the credentials of %s: %w", op.Name, err)
	}
	if op.Replace && before.usesAccount() {
		if kubeconfig, err = op.grantHubAccount(ctx, endpoint, true); err != nil {
			return err
		}
		if err := op.storeKubeconfig(ctx, hub, kubeconfig); err != nil {
			return atHub(err)
		}
	}
	if err := op.removeAgent(ctx); err != nil {
		return err
	}
	if err := op.revokeUnusedTokens(ctx); err != nil {
		return err
	}
	return op.claimForPush(ctx)
}

// revokeUnusedTokens revokes the long-lived token of the agent that was removed, and the hub's own unless it is wanted.
func (op *operation) revokeUnusedTokens(ctx context.Context) error {
	if err := op.hub.revokeLongLivedTokens(ctx, names.ClusterNamespace(op.Name)); err != nil {
		return atHub(err)
	}
	if op.wantsLongLivedToken() {
		return nil
	}
	if err := op.spoke.revokeLongLivedTokens(ctx, names.AgentNamespace); err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	return nil
}

// grantHubAccount returns a kubeconfig for the hub. With revoke, the tokens of an earlier account stop working.
func (op *operation) grantHubAccount(ctx context.Context, endpoint *clientcmdapi.Cluster, revoke bool) ([]byte, error) {
	if revoke {
		if err := op.spoke.deleteHubAccount(ctx); err != nil {
			return nil, fmt.Errorf("on the spoke: %w", err)
		}
	}
	if err := op.awaitRevokedOnSpoke(ctx); err != nil {
		return nil, err
	}
	base, err := deploy.Spoke.Objects()
	if err != nil {
		return nil, err
	}
	kubeconfig, err := op.createHubAccount(ctx, base, endpoint)
	if err != nil {
		return nil, fmt.Errorf("on the spoke: %w", err)
	}
	progressf(op.Progress, "Gave the hub an account on the spoke")
	return kubeconfig, nil
}

// removeAgent lets the hub start, which it does once the agent has released its Lease.
func (op *operation) removeAgent(ctx context.Context) error {
	base, err := deploy.Spoke.Objects()
	if err != nil {
		return err
	}
	if err := op.takeOverFromOCM(ctx); err != nil {
		return err
	}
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
func (op *operation) createHubAccount(ctx context.Context, base []*unstructured.Unstructured, endpoint *clientcmdapi.Cluster) ([]byte, error) {
	account, err := deploy.Push.Objects()
	if err != nil {
		return nil, err
	}
	for _, object := range slices.Concat(base, account) {
		if object.GetKind() == "Deployment" {
			continue
		}
		if err := op.spoke.applyObject(ctx, object); err != nil {
			return nil, fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	token, err := op.issueToken(ctx, op.spoke, client.ObjectKey{Namespace: names.AgentNamespace, Name: names.Hub})
	if err != nil {
		return nil, fmt.Errorf("getting a token for the hub: %w", err)
	}
	return credentials.Kubeconfig(endpoint, token)
}

// storedKubeconfig returns the kubeconfig that storeKubeconfig would overwrite, if any.
func (op *operation) storedKubeconfig(ctx context.Context) ([]byte, error) {
	old, err := op.hub.CoreV1().Secrets(names.HubNamespace).Get(ctx, op.Name, metav1.GetOptions{})
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if old.Data[credentials.KeyKubeconfig] == nil && old.Labels[v1alpha1.LabelCluster] != op.Name {
		return nil, fmt.Errorf("the Secret %s/%s holds something else: delete it, or give the cluster another name", names.HubNamespace, op.Name)
	}
	return old.Data[credentials.KeyKubeconfig], nil
}

func (op *operation) storeKubeconfig(ctx context.Context, hub *rest.Config, kubeconfig []byte) error {
	// An admission policy may quote the Secret in a warning or a refusal.
	hub = rest.CopyConfig(hub)
	hub.WarningHandlerWithContext = rest.NoWarnings{}
	quiet, err := connect(hub)
	if err != nil {
		return err
	}
	secret := corev1apply.Secret(op.Name, names.HubNamespace).
		WithLabels(map[string]string{v1alpha1.LabelCluster: op.Name}).
		WithData(map[string][]byte{credentials.KeyKubeconfig: kubeconfig})
	if _, err := quiet.CoreV1().Secrets(names.HubNamespace).Apply(ctx, secret, applyOptions); err != nil {
		return fmt.Errorf("writing Secret %s/%s: %s", names.HubNamespace, op.Name, cmp.Or(apierrors.ReasonForError(err), "no answer"))
	}
	return nil
}

// startPush has the hub dial the spoke with a kubeconfig.
func (op *operation) startPush(ctx context.Context, hub *rest.Config, kubeconfig []byte) error {
	if err := op.storeKubeconfig(ctx, hub, kubeconfig); err != nil {
		return atHub(err)
	}
	return op.setKubeconfigRef(ctx, op.Name)
}

// setKubeconfigRef ends push mode if secret is empty.
func (op *operation) setKubeconfigRef(ctx context.Context, secret string) error {
	ref := "null"
	if secret != "" {
		ref = fmt.Sprintf(`{"name":%q}`, secret)
	}
	if err := op.patchRemoteCluster(ctx, `{"spec":{"kubeconfigSecretRef":`+ref+`}}`); err != nil {
		return atHub(err)
	}
	return nil
}

func (op *operation) claimForPush(ctx context.Context) error {
	if op.Replace && op.remoteCluster != nil {
		// Until the hub has created a new ServiceAccount, the old agent could still write status.
		if err := op.hub.awaitAccount(ctx, op.Name); err != nil {
			return err
		}
	}
	if err := op.resolveClaim(ctx); err != nil {
		return fmt.Errorf("giving the name %s to the cluster: %w", op.Name, err)
	}
	return nil
}

// endPush hands a cluster in push mode over to its new agent.
func (op *operation) endPush(ctx context.Context) error {
	if op.remoteCluster == nil || op.remoteCluster.Spec.KubeconfigSecretRef == nil {
		return nil
	}
	// The hub needs its ServiceAccount to release the Lease. Otherwise the agent must wait for the Lease to expire.
	if _, err := op.stopPush(ctx); err != nil {
		return err
	}
	progressf(op.Progress, "Ended push mode")
	if err := op.deleteKubeconfig(ctx); err != nil {
		return err
	}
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
