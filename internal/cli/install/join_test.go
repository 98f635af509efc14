package install

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
	"github.com/flotilla-fleet/flotilla/test/fleet/loopback"
)

// hubAndSpoke is two bare API servers. The test does the controllers' part.
type hubAndSpoke struct{ hub, spoke testCluster }

func (p hubAndSpoke) join(ctx context.Context, options JoinOptions) error {
	options.Name = cmp.Or(options.Name, "eu-1")
	return Join(ctx, p.hub.Config, p.spoke.Config, options)
}

func (p hubAndSpoke) setReady(t *testing.T, status metav1.ConditionStatus, reason string) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"status":{"observedGeneration":100,"conditions":[
		{"type":"Ready","status":%q,"reason":%q,"message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`, status, reason)
	_, err := p.hub.dynamic.Resource(remoteClusters).Patch(t.Context(), "eu-1", types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	must(t, err)
}

func withTimeout(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func TestJoin(t *testing.T) {
	p := hubAndSpoke{hub: startCluster(t, "hub", controlplane.StartAPIServer), spoke: startCluster(t, "spoke", controlplane.StartAPIServer)}
	wantError(t, p.join(t.Context(), JoinOptions{}), "no Flotilla hub")
	must(t, Hub(t.Context(), p.hub.Config, HubOptions{Image: testImage}))

	// Each step depends on the state that the previous step left.
	_ = t.Run("a wrong address or CA is refused before any write", p.testWrongEndpoints) &&
		t.Run("a hub that isn't running is named", p.testStoppedHub) &&
		t.Run("another cluster at the address is refused", p.testOtherServer) &&
		t.Run("the agent gets working credentials, and a repeat keeps its settings", p.testJoinAndRepeat) &&
		t.Run("a wrong name or context is refused", p.testWrongNameOrContext) &&
		t.Run("an address that only the spoke could reach is judged by the agent's log", p.testAgentLog) &&
		t.Run("the labels for namespaces stay until they are given again", p.testNamespaceLabels) &&
		t.Run("through OCM", p.testOCM)
}

func (p hubAndSpoke) testWrongEndpoints(t *testing.T) {
	ctx := t.Context()
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	wantError(t, p.join(ctx, JoinOptions{HubURL: p.spoke.Config.Host}), "CA didn't sign", "--hub-url")
	wantError(t, p.join(ctx, JoinOptions{HubCA: p.spoke.Config.CAData}), "CA didn't sign", "--hub-ca")
	wantError(t, p.join(ctx, JoinOptions{HubServerName: "hub.example"}), "is for localhost, 127.0.0.1, and not for hub.example")
	wantError(t, p.join(ctx, JoinOptions{HubURL: "https://" + plain.Listener.Addr().String()}), "doesn't speak TLS")
	wantError(t, p.join(ctx, JoinOptions{HubCA: slices.Concat(p.hub.Config.CAData, p.hub.Config.KeyData)}), "private key")
	unverified := rest.CopyConfig(p.hub.Config)
	unverified.Insecure, unverified.CAData = true, nil
	wantError(t, Join(ctx, unverified, p.spoke.Config, JoinOptions{Name: "eu-1"}), "--hub-ca")
	if rc, err := p.hub.findRemoteCluster(ctx, "eu-1"); rc != nil || err != nil {
		t.Errorf("got %v and %v, want no RemoteCluster", rc, err)
	}
}

func (p hubAndSpoke) testStoppedHub(t *testing.T) {
	wantError(t, p.join(withTimeout(t, 3*time.Second), JoinOptions{}), "the hub isn't running")

	namespace := names.ClusterNamespace("eu-1")
	_, err := p.hub.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	must(t, err)
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: names.Agent}}
	_, err = p.hub.CoreV1().ServiceAccounts(namespace).Create(t.Context(), account, metav1.CreateOptions{})
	must(t, err)
}

func (p hubAndSpoke) testOtherServer(t *testing.T) {
	wantError(t, p.join(t.Context(), JoinOptions{HubURL: p.spoke.Config.Host, HubCA: p.spoke.Config.CAData}), "doesn't accept the hub's tokens")
	must(t, p.join(t.Context(), JoinOptions{HubURL: p.spoke.Config.Host, SkipHubCheck: true}))
}

func (p hubAndSpoke) testJoinAndRepeat(t *testing.T) {
	ctx := t.Context()
	relay, err := loopback.NewRelay(strings.TrimPrefix(p.hub.Config.Host, "https://"))
	must(t, err)
	defer relay.Close()
	server := "https://" + relay.Address()
	must(t, p.join(ctx, JoinOptions{HubURL: server, Labels: map[string]string{"region": "eu"}, HeartbeatSeconds: 2, AllowNamespaces: []string{"ci"}}))
	const upgrade = "example.com/flotilla:v2"
	must(t, Hub(ctx, p.hub.Config, HubOptions{Image: upgrade}))
	must(t, p.join(ctx, JoinOptions{Labels: map[string]string{"tier": "prod"}}))

	creds, err := p.spoke.readAgentSecret(ctx)
	must(t, err)
	if user, err := whoAmI(ctx, creds.Hub); creds.Server != server || user != "system:serviceaccount:flotilla-cluster-eu-1:flotilla-agent" {
		t.Errorf("the agent is %q (%v) at %s", user, err, creds.Server)
	}
	rc, err := p.hub.findRemoteCluster(ctx, "eu-1")
	must(t, err)
	if rc.Labels["region"] != "eu" || rc.Labels["tier"] != "prod" || rc.Spec.HeartbeatSeconds != 2 {
		t.Errorf("got labels %v and %+v", rc.Labels, rc.Spec)
	}
	agent := p.spoke.deployment(t, agentComponent).Spec.Template.Spec.Containers[0]
	if agent.Image != upgrade || !slices.Equal(agent.Args, []string{"--leader-elect=true", "--metrics-address=:8080", "--allow-namespaces=ci"}) {
		t.Errorf("the agent runs %s with %q", agent.Image, agent.Args)
	}
}

func (p hubAndSpoke) testWrongNameOrContext(t *testing.T) {
	p.setReady(t, metav1.ConditionTrue, "Heartbeat")
	must(t, WaitReady(t.Context(), p.hub.Config, "eu-1"))
	wantError(t, p.join(t.Context(), JoinOptions{Name: "eu-2"}), `already joined as "eu-1"`)
	wantError(t, Join(t.Context(), p.hub.Config, p.hub.Config, JoinOptions{Name: "eu-1"}), "another cluster is already joined")

	p.setReady(t, metav1.ConditionUnknown, "Silent")
	id, err := p.spoke.clusterID(t.Context())
	must(t, err)
	pin := fmt.Appendf(nil, `{"spec":{"clusterID":%q}}`, id)
	_, err = p.hub.dynamic.Resource(remoteClusters).Patch(t.Context(), "eu-1", types.MergePatchType, pin, metav1.PatchOptions{})
	must(t, err)
	wantError(t, Join(t.Context(), p.hub.Config, p.hub.Config, JoinOptions{Name: "eu-1"}), "the hub knows another cluster")
}

func (p hubAndSpoke) testAgentLog(t *testing.T) {
	ctx := t.Context()
	closed, err := loopback.Reserve()
	must(t, err)
	defer closed.Close()
	server, progress := "https://"+closed.Address(), &strings.Builder{}
	must(t, p.join(ctx, JoinOptions{HubURL: server, Progress: progress}))
	if !strings.Contains(progress.String(), "this machine can't reach it") {
		t.Errorf("no warning in %s", progress)
	}
	if !strings.Contains(progress.String(), "tokens of only 24h, so after an outage of 16h") {
		t.Errorf("no word of the short tokens in %s", progress)
	}
	p.setReady(t, metav1.ConditionFalse, "NeverJoined")
	rolled := []byte(`{"status":{"observedGeneration":100,"replicas":1,"updatedReplicas":1,"readyReplicas":1,"availableReplicas":1}}`)
	_, err = p.spoke.AppsV1().Deployments(names.AgentNamespace).Patch(ctx, names.Agent, types.MergePatchType, rolled, metav1.PatchOptions{}, "status")
	must(t, err)
	wantError(t, WaitJoined(withTimeout(t, 2*time.Second), p.hub.Config, p.spoke.Config, "eu-1"), "no heartbeat arrives", "kubectl logs", "--hub-url")

	p.runAgentPod(t, fmt.Sprintf("not JSON\n"+`{"to":"hub","err":"Get \"%s/apis\": \u001b[2J connection refused"}`+"\n"+`{"to":"spoke","err":"other"}`, server))
	err = waitJoined(ctx, p.hub.Config, p.spoke.Config, "eu-1", 50*time.Millisecond)
	wantError(t, err, "the agent can't reach the hub at "+server, `/apis": [2J connection refused`, "--hub-url")
}

// runAgentPod binds the agent's pod to a node whose kubelet only serves a log.
func (p hubAndSpoke) runAgentPod(t *testing.T, log string) {
	kubelet := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, log) }))
	t.Cleanup(kubelet.Close)
	address := netip.MustParseAddrPort(kubelet.Listener.Addr().String())
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.Addr().String()}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(address.Port())
	_, err := p.spoke.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
	must(t, err)

	template := p.spoke.deployment(t, agentComponent).Spec.Template
	template.Name, template.Spec.NodeName = "agent", node.Name
	_, err = p.spoke.CoreV1().Pods(names.AgentNamespace).Create(t.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
	must(t, err)
}
