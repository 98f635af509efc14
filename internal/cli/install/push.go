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

// JoinPush registers a spoke that the hub serves itself. It gives the hub an account there with the
// agent's rights, and removes any agent. spokeURL, if set, is the address that the hub should dial.
func JoinPush(ctx context.Context, hub, spoke *rest.Config, spokeURL string, options JoinOptions) error {
	if err := options.Validate(); err != nil {
		return err
	}
	route, err := routeTo(spoke, spokeURL)
	if err != nil {
		return err
	}
	ctx, cancel := bounded(ctx)
	defer cancel()
	j := joining{JoinOptions: options}
	if err := j.survey(ctx, hub, spoke); err != nil {
		return err
	}
	if spokeURL == "" && isLoopback(route.Server) {
		say(j.Progress, "Warning: a pod can't reach the spoke at %s, a loopback address; give --spoke-url", route.Server)
	}

	if j.Replace {
		if err := j.spoke.dismissHub(ctx); err != nil {
			return fmt.Errorf("on the spoke: %w", err)
		}
	}
	if err := j.awaitRevokedOnSpoke(ctx); err != nil {
		return err
	}
	base, err := deploy.Spoke.Objects()
	if err != nil {
		return err
	}
	kubeconfig, err := j.spoke.admitHub(ctx, base, route)
	if err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	say(j.Progress, "Gave the hub an account on the spoke")
	if err := j.setManifests(ctx); err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	if err := j.storeKubeconfig(ctx, hub, kubeconfig); err != nil {
		return atHub(err)
	}
	if err := j.enrolForPush(ctx); err != nil {
		return fmt.Errorf("registering %s at the hub: %w", j.Name, err)
	}
	say(j.Progress, "Registered %s, for the hub to serve at %s", j.Name, route.Server)

	if err := j.provePush(ctx); err != nil {
		return err
	}
	if err := j.recallAgent(ctx, true); err != nil {
		return fmt.Errorf("taking the agent over from OCM: %w", err)
	}
	// The hub starts once an agent that ran there has given up its Lease.
	err = j.spoke.CoreV1().Secrets(names.AgentNamespace).Delete(ctx, credentials.SecretName, metav1.DeleteOptions{})
	if err = errors.Join(client.IgnoreNotFound(err), j.spoke.delete(ctx, ofKind(base, "Deployment"))); err != nil {
		return fmt.Errorf("removing the agent: %w", err)
	}
	return nil
}

func routeTo(spoke *rest.Config, url string) (*clientcmdapi.Cluster, error) {
	if spoke.Insecure {
		return nil, errors.New("the spoke's kubeconfig skips TLS verification, so it has no CA to give the hub")
	}
	spoke = rest.CopyConfig(spoke)
	if err := rest.LoadTLSFiles(spoke); err != nil {
		return nil, fmt.Errorf("reading the spoke's CA: %w", err)
	}
	route := &clientcmdapi.Cluster{Server: cmp.Or(url, spoke.Host), CertificateAuthorityData: spoke.CAData, TLSServerName: spoke.ServerName}
	if validateServer(route.Server) != nil {
		return nil, errors.New("the hub needs the spoke's address in the form https://HOST[:PORT][/PATH]: give that as --spoke-url")
	}
	return route, nil
}

// admitHub applies all that an agent has but its Deployment, and returns a kubeconfig for the hub.
func (c cluster) admitHub(ctx context.Context, base []*unstructured.Unstructured, route *clientcmdapi.Cluster) ([]byte, error) {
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
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(firstTokenLife.Seconds()))}}
	granted, err := c.CoreV1().ServiceAccounts(names.AgentNamespace).CreateToken(ctx, names.Hub, request, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("getting a token for the hub: %w", err)
	}
	return credentials.Kubeconfig(route, granted.Status.Token)
}

func (j *joining) storeKubeconfig(ctx context.Context, hub *rest.Config, kubeconfig []byte) error {
	// An admission policy may quote the Secret in a warning or a refusal.
	hub = rest.CopyConfig(hub)
	hub.WarningHandlerWithContext = rest.NoWarnings{}
	quiet, err := connect(hub)
	if err != nil {
		return err
	}
	secrets := quiet.CoreV1().Secrets(names.HubNamespace)
	if old, err := secrets.Get(ctx, j.Name, metav1.GetOptions{}); err == nil && old.Data[credentials.KeyKubeconfig] == nil && old.Labels[v1alpha1.LabelCluster] != j.Name {
		return fmt.Errorf("the Secret %s/%s holds something else: delete it, or give the cluster another name", names.HubNamespace, j.Name)
	}
	secret := corev1apply.Secret(j.Name, names.HubNamespace).
		WithLabels(map[string]string{v1alpha1.LabelCluster: j.Name}).
		WithData(map[string][]byte{credentials.KeyKubeconfig: kubeconfig})
	if _, err := secrets.Apply(ctx, secret, applyOptions); err != nil {
		return fmt.Errorf("writing Secret %s/%s: %s", names.HubNamespace, j.Name, cmp.Or(apierrors.ReasonForError(err), "no answer"))
	}
	return nil
}

func (j *joining) enrolForPush(ctx context.Context) error {
	if err := j.register(ctx); err != nil {
		return err
	}
	if err := j.revoke(ctx); err != nil {
		return err
	}
	if j.Replace && j.registered != nil {
		// Until the hub has made a new account, the old agent could write its reports back.
		if err := j.hub.awaitAccount(ctx, j.Name); err != nil {
			return err
		}
	}
	if err := j.settleName(ctx); err != nil {
		return err
	}
	return j.patchRecord(ctx, fmt.Sprintf(`{"spec":{"kubeconfigSecretRef":{"name":%q}}}`, j.Name))
}

// provePush keeps a working agent unless the hub has reached the spoke, which would otherwise fall silent.
func (j *joining) provePush(ctx context.Context) error {
	if j.earlier.Cluster == "" || j.registered == nil || !isReady(j.registered) {
		return nil
	}
	var trouble string
	trying, cancel := context.WithTimeout(ctx, 2*agentPatience)
	defer cancel()
	err := awaitNone(trying, func(ctx context.Context) ([]string, error) {
		rc, err := j.hub.findRemoteCluster(ctx, j.Name)
		if err != nil || rc == nil {
			return nil, err
		}
		if trouble = rc.Status.PushError; rc.Status.PushReason == v1alpha1.PushLeaseHeld || j.spoke.heldByHub(ctx) {
			return nil, nil
		}
		return []string{"the hub to reach the spoke"}, nil
	})
	if err == nil {
		return nil
	}
	ctx, cancel = afterDeadline(ctx)
	defer cancel()
	return errors.Join(fmt.Errorf("the hub didn't reach the spoke, so its agent stays; check --spoke-url. %s", text.Line(trouble, v1alpha1.MaxMessageLength)),
		j.abandonPush(ctx))
}

// abandonPush takes back the hub's access to the spoke, which nothing else would once the record no longer names it.
func (j *joining) abandonPush(ctx context.Context) error {
	if err := j.patchRecord(ctx, `{"spec":{"kubeconfigSecretRef":null}}`); err != nil {
		return err
	}
	return errors.Join(j.deleteKubeconfig(ctx), j.spoke.dismissHub(ctx))
}

func (c cluster) heldByHub(ctx context.Context) bool {
	lease, err := c.CoordinationV1().Leases(names.AgentNamespace).Get(ctx, names.Agent, metav1.GetOptions{})
	return err == nil && strings.HasPrefix(ptr.Deref(lease.Spec.HolderIdentity, ""), names.Hub+"-")
}

// endPush hands a cluster that the hub served over to an agent.
func (j *joining) endPush(ctx context.Context) error {
	if j.registered == nil || j.registered.Spec.KubeconfigSecretRef == nil {
		return nil
	}
	if err := j.patchRecord(ctx, `{"spec":{"kubeconfigSecretRef":null}}`); err != nil {
		return err
	}
	say(j.Progress, "Ended push mode")
	if err := j.dropKubeconfig(ctx); err != nil {
		return err
	}
	// The hub needs its account to release the Lease. Otherwise the agent has to wait that out.
	releasing, cancel := context.WithTimeout(ctx, agentPatience)
	defer cancel()
	_ = awaitNone(releasing, func(ctx context.Context) ([]string, error) {
		if !j.spoke.heldByHub(ctx) {
			return nil, nil
		}
		return []string{"the hub to let go"}, nil
	})
	return j.spoke.dismissHub(ctx)
}

// dismissHub deletes the hub's account on a spoke. Its Role stays, for awaitRevokedTokens.
func (c cluster) dismissHub(ctx context.Context) error {
	account, err := deploy.Push.Objects()
	if err != nil {
		return err
	}
	return c.delete(ctx, exceptKind(account, "Role"))
}

// dropKubeconfig deletes the one that JoinPush stored, if any.
func (j *joining) dropKubeconfig(ctx context.Context) error {
	if j.registered == nil || j.registered.Spec.KubeconfigSecretRef == nil {
		return nil
	}
	return j.deleteKubeconfig(ctx)
}

func (j *joining) deleteKubeconfig(ctx context.Context) error {
	return j.hub.CoreV1().Secrets(names.HubNamespace).DeleteCollection(ctx, metav1.DeleteOptions{},
		metav1.ListOptions{LabelSelector: v1alpha1.LabelCluster + "=" + j.Name})
}
