package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/fleet/revoked"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

const ocmGroup = "cluster.open-cluster-management.io"

// installOCM applies OCM's real CRDs, from its Go module. None of its controllers runs: the test plays them.
func (e *testEnv) installOCM() {
	e.Helper()
	module, err := exec.CommandContext(e.ctx, "go", "list", "-m", "-f", "{{.Dir}}", "open-cluster-management.io/api").Output()
	e.Must(err)
	for _, pattern := range []string{"cluster/v1/*.crd.yaml", "cluster/v1beta1/*.crd.yaml", "work/v1/*_manifestworks.crd.yaml"} {
		files, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(module)), pattern))
		e.Must(err)
		for _, file := range files {
			crd, err := os.ReadFile(file)
			e.Must(err)
			e.apply(string(crd))
		}
	}
	e.kubectl("wait", "--for=condition=Established", "crd", "--all")
}

// applyOCMObject applies one of OCM's objects, and then its status.
func (e *testEnv) applyOCMObject(version, kind, name, rest, status string) *unstructured.Unstructured {
	e.Helper()
	e.apply(fmt.Sprintf("{apiVersion: %s/%s, kind: %s, metadata: {name: %s, %s}", ocmGroup, version, kind, name, rest))
	obj := &unstructured.Unstructured{}
	obj.SetAPIVersion(ocmGroup + "/" + version)
	obj.SetKind(kind)
	obj.SetNamespace(e.ns)
	obj.SetName(name)
	e.Must(e.hub.Status().Patch(e.ctx, obj, client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
	return obj
}

func (e *testEnv) applyManagedCluster(name, labels, taints string) *unstructured.Unstructured {
	e.Helper()
	e.apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}")
	return e.applyOCMObject("v1", "ManagedCluster", name, "labels: {"+labels+"}}, spec: {hubAcceptsClient: true, taints: ["+taints+"]}",
		`{"conditions":[],"clusterClaims":[{"name":"platform.open-cluster-management.io","value":"AWS"}]}`)
}

func (e *testEnv) applyDecision(page, cluster string) *unstructured.Unstructured {
	e.Helper()
	return e.applyOCMObject("v1beta1", "PlacementDecision", page, "labels: {"+ocmGroup+"/placement: gpus}}", `{"decisions":[{"clusterName":"`+cluster+`","reason":""}]}`)
}

func (e *testEnv) setSelectedCount(count int) {
	e.Helper()
	e.applyOCMObject("v1beta1", "Placement", "gpus", "labels: {}}, spec: {}", fmt.Sprintf(`{"numberOfSelectedClusters":%d}`, count))
}

func (e *testEnv) manifestWork(spoke string) *workv1.ManifestWork {
	e.Helper()
	work := &workv1.ManifestWork{}
	stored, err := e.fleet.Kubectl(e.ctx, "", "get", "manifestwork", names.Agent, "-n", spoke, "-o", "json")
	e.Must(err, json.Unmarshal([]byte(stored), work))
	return work
}

// applyManifestWork does the work agent's job: it applies the ManifestWork's manifests on the spoke, and reports
// that. Unless the ManifestWork asks for server-side apply, an update replaces the whole object.
func (e *testEnv) applyManifestWork(spoke string) {
	e.Helper()
	work, c := e.manifestWork(spoke), e.spoke(spoke)
	for _, manifest := range work.Spec.Workload.Manifests {
		obj := &unstructured.Unstructured{}
		e.Must(obj.UnmarshalJSON(manifest.Raw))
		resource, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
		id := workv1.ResourceIdentifier{Group: resource.Group, Resource: resource.Resource, Namespace: obj.GetNamespace(), Name: obj.GetName()}
		serverSide := slices.ContainsFunc(work.Spec.ManifestConfigs, func(config workv1.ManifestConfigOption) bool {
			return config.ResourceIdentifier == id && config.UpdateStrategy.Type == workv1.UpdateStrategyTypeServerSideApply
		})
		live := obj.DeepCopy()
		if serverSide || apierrors.IsNotFound(c.Get(e.ctx, client.ObjectKeyFromObject(obj), live)) {
			e.Must(c.Apply(e.ctx, client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner(workv1.DefaultFieldManager), client.ForceOwnership))
			continue
		}
		obj.SetResourceVersion(live.GetResourceVersion())
		e.Must(c.Update(e.ctx, obj))
	}
	_, err := e.fleet.Kubectl(e.ctx, "", "patch", "manifestwork", names.Agent, "-n", spoke, "--subresource=status", "--type=merge", "--patch", fmt.Sprintf(
		`{"status":{"conditions":[{"type":"Applied","status":"True","observedGeneration":%d,"reason":"Applied","message":"","lastTransitionTime":"2030-01-01T00:00:00Z"}]}}`, work.Generation))
	e.Must(err)
}

func TestBesideAnOCMHub(t *testing.T) {
	runScenariosOn(t, scenarioQueue, fleet.Options{HubArgs: []string{"--ocm"}, Spokes: []fleet.SpokeSpec{{Name: eu1}, {Name: eu2, Unjoined: true}}},
		scenario{"WorkloadsFollowAPlacement", followsAPlacement},
		scenario{"TheOwnerLabelsNewNamespaces", ownerLabelsNewNamespaces},
		scenario{"AStarOpensNoPlatformNamespace", starOpensNoPlatformNamespace},
		scenario{"LeavingRecallsTheAgent", leavingRecallsTheAgent},
	)
}

func followsAPlacement(e *testEnv) {
	writes := e.recordWrites()

	e.create("Runner", "plain", "image: v1, "+onEU1).awaitReady(shares{eu1: 1})
	w := e.create("Runner", "w", "image: v1, replicas: 2, placement: {ocmPlacement: gpus}")
	stalled := func(why string) {
		e.Helper()
		w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonMissingInput, "OCM Placement "+e.ns+"/gpus", why)
	}
	stalled("lacks OCM's CRDs")
	e.installOCM()
	stalled("has no PlacementDecision")

	managed := e.importsAndFollows()
	e.joinsThroughAManifestWork()

	e.applyDecision("gpus-1", eu1)
	e.setSelectedCount(1)
	w.awaitReady(shares{eu1: 2})
	gate := e.fleet.Spoke(eu2).Gate
	e.Must(gate.Hold(e.ctx, e.ns))
	e.applyDecision("gpus-1", eu2)
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonMoving)
	e.Eventually("the replacements start", func() error { return check.Equal(len(w.pods(eu2)), 2) })
	e.Must(check.Equal(len(w.pods(eu1)), 2))
	e.Must(gate.Open(e.ctx, e.ns))
	w.awaitReady(shares{eu2: 2})

	second := e.applyDecision("gpus-2", eu1)
	e.setSelectedCount(2)
	w.awaitReady(shares{eu1: 1, eu2: 1})
	pods := w.requirePods()
	e.Must(e.hub.Delete(e.ctx, second))
	stalled("list only 1")
	e.Must(e.hub.Delete(e.ctx, e.applyDecision("gpus-1", eu2)), e.hub.Delete(e.ctx, managed))
	stalled("has no PlacementDecision")
	e.awaitHeartbeats(eu2, 1)
	e.awaitLive(eu2)
	e.Must(check.Equal(w.podUIDs(), pods))
	e.Must(check.Equal(writes().Where(func(w audit.Request) bool { return strings.HasSuffix(w.Group, "open-cluster-management.io") }), audit.Requests{}))
}

func leavingRecallsTheAgent(e *testEnv) {
	e.applyManagedCluster(eu2, "", "")
	w := e.create("Runner", "w", "image: v1, replicas: 2")
	w.awaitReady(shares{eu1: 1, eu2: 1})
	// OCM's own finalizer keeps the ManifestWork until the klusterlet has acted on it.
	_, err := e.fleet.Kubectl(e.ctx, "", "patch", "manifestwork", names.Agent, "-n", eu2, "--type=merge", "--patch", `{"metadata":{"finalizers":["`+workv1.ManifestWorkFinalizer+`"]}}`)
	e.Must(err)

	_, creds := e.hubCredentials(eu2)
	account := client.ObjectKey{Namespace: names.ClusterNamespace(eu2), Name: names.Agent}
	verdict := revoked.NewHolder(creds.Config(), account, "/apis/flotilla.dev/v1alpha1/remoteclusters/"+eu2, "/api/v1/namespaces/"+account.Namespace+"/secrets").KeepTrying(e.ctx)

	// The work agent is down, and the user stops waiting for it.
	ctx, interrupt := context.WithCancel(e.ctx)
	defer interrupt()
	leave := e.fleet.KubectlCommand(ctx, "flotilla", "leave", eu2)
	e.Must(leave.Start())
	e.Eventually("OCM is asked to own the agent", func() error {
		return check.Equal(e.manifestWork(eu2).Spec.DeleteOption.PropagationPolicy, workv1.DeletePropagationPolicyTypeForeground)
	})
	w.awaitReady(shares{eu1: 2})
	interrupt()
	e.Must(check.Equal(leave.Wait() != nil, true), check.Equal(e.manifestWork(eu2).DeletionTimestamp, nil), check.Equal(len(w.pods(eu2)), 0))
	e.Eventually("it is imported again, and has a new account", func() error {
		var rc v1alpha1.RemoteCluster
		return errors.Join(e.hub.Get(e.ctx, account, &corev1.ServiceAccount{}), e.hub.Get(e.ctx, client.ObjectKey{Name: eu2}, &rc),
			hasCondition(rc.Status.Conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonNeverJoined))
	})
	// The agent that left is still running.
	e.Must(verdict(), check.Equal(e.cluster(eu2).Spec.ClusterID, ""), check.Equal(len(w.pods(eu2)), 0))

	e.applyManifestWork(eu2)
	e.Must(check.Contains(e.plugin("leave", eu2), "eu-2 has left", "OCM removes its agent"))
	e.Must(check.Equal(e.manifestWork(eu2).DeletionTimestamp != nil, true))
}

func (e *testEnv) importsAndFollows() *unstructured.Unstructured {
	e.Helper()
	follows := func(labels, taints string) {
		e.Helper()
		e.Eventually("the RemoteCluster follows", func() error {
			var rc v1alpha1.RemoteCluster
			err := e.hub.Get(e.ctx, client.ObjectKey{Name: eu2}, &rc)
			var keys []string
			for _, taint := range rc.Spec.Taints {
				keys = append(keys, taint.Key)
			}
			return errors.Join(err, check.Equal(rc.Labels["gpu"]+"/"+rc.Labels["old"]+"/"+rc.Labels["ours"], labels), check.Equal(strings.Join(keys, " "), taints),
				check.Contains(fmt.Sprint(rc.Status.Claims), "AWS"))
		})
	}
	const since = `, timeAdded: "2030-01-01T00:00:00Z"}`
	e.applyManagedCluster(eu2, `gpu: a100, old: "yes"`, "{key: repairs, effect: NoSelect"+since+", {key: "+ocmGroup+"/unreachable, effect: NoSelect"+since)
	follows("a100/yes/", "repairs")
	e.kubectl("label", "remotecluster", eu2, "ours=too")
	managed := e.applyManagedCluster(eu2, "gpu: h100", "")
	follows("h100//too", "")
	return managed
}

func (e *testEnv) joinsThroughAManifestWork() {
	e.Helper()
	spoke := e.fleet.Spoke(eu2)
	join := []string{"flotilla", "join", eu2, "--ocm", "--heartbeat-seconds=2", "--wait=false"}
	// A repeat without the flags keeps their settings in the ManifestWork.
	e.kubectl(append(join, "--manifests", "--hub-url", spoke.HubURL, "--namespace-labels", "mesh=on,pod-security.kubernetes.io/enforce=privileged")...)
	e.kubectl(join...)
	e.applyManifestWork(eu2)
	e.Must(spoke.Agent.Start(e.ctx))
	e.awaitLive(eu2)
	e.Must(check.Contains(e.kubectl("get", "clusterrolebinding", "flotilla-manifests", "--context", eu2, "-o", "jsonpath={.subjects}"), names.Agent))

	tokens := func() (given, used string) {
		var secret corev1.Secret
		e.Must(spoke.Client.Get(e.ctx, client.ObjectKey{Namespace: names.AgentNamespace, Name: credentials.SecretName}, &secret))
		creds, err := credentials.FromSecret(&secret)
		e.Must(err)
		return credentials.Fingerprint(string(secret.Data["token"])), credentials.Fingerprint(creds.Token)
	}
	e.Eventually("the agent has a token of its own", func() error {
		given, used := tokens()
		return check.Equal(given != used, true)
	})
	_, renewed := tokens()
	agent := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: names.AgentNamespace, Name: names.Agent}}
	e.patch(spoke.Client, agent, "{spec: {replicas: 2}}")
	e.applyManifestWork(eu2)
	_, used := tokens()
	e.Must(spoke.Client.Get(e.ctx, client.ObjectKeyFromObject(agent), agent))
	e.Must(check.Equal(used, renewed), check.Equal(*agent.Spec.Replicas, 2))
}
