package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/credentials"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/fleet/revoked"
)

const ocmGroup = "cluster.open-cluster-management.io"

// installOCM applies OCM's real CRDs, from its Go module. None of its controllers runs: the test plays them.
func (s *story) installOCM() {
	s.Helper()
	module, err := exec.CommandContext(s.ctx, "go", "list", "-m", "-f", "{{.Dir}}", "open-cluster-management.io/api").Output()
	s.must(err)
	for _, pattern := range []string{"cluster/v1/*.crd.yaml", "cluster/v1beta1/*.crd.yaml", "work/v1/*_manifestworks.crd.yaml"} {
		files, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(module)), pattern))
		s.must(err)
		for _, file := range files {
			crd, err := os.ReadFile(file)
			s.must(err)
			s.apply(string(crd))
		}
	}
	s.kubectl("wait", "--for=condition=Established", "crd", "--all")
}

// playOCM applies one of OCM's objects, and then its status.
func (s *story) playOCM(version, kind, name, rest, status string) *unstructured.Unstructured {
	s.Helper()
	s.apply(fmt.Sprintf("{apiVersion: %s/%s, kind: %s, metadata: {name: %s, %s}", ocmGroup, version, kind, name, rest))
	obj := &unstructured.Unstructured{}
	obj.SetAPIVersion(ocmGroup + "/" + version)
	obj.SetKind(kind)
	obj.SetNamespace(s.ns)
	obj.SetName(name)
	s.must(s.hub.Status().Patch(s.ctx, obj, client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
	return obj
}

func (s *story) manage(name, labels, taints string) *unstructured.Unstructured {
	s.Helper()
	s.apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}")
	return s.playOCM("v1", "ManagedCluster", name, "labels: {"+labels+"}}, spec: {hubAcceptsClient: true, taints: ["+taints+"]}",
		`{"conditions":[],"clusterClaims":[{"name":"platform.open-cluster-management.io","value":"AWS"}]}`)
}

func (s *story) decision(page, cluster string) *unstructured.Unstructured {
	s.Helper()
	return s.playOCM("v1beta1", "PlacementDecision", page, "labels: {"+ocmGroup+"/placement: gpus}}", `{"decisions":[{"clusterName":"`+cluster+`","reason":""}]}`)
}

func (s *story) selects(count int) {
	s.Helper()
	s.playOCM("v1beta1", "Placement", "gpus", "labels: {}}, spec: {}", fmt.Sprintf(`{"numberOfSelectedClusters":%d}`, count))
}

// deliver does the klusterlet's job: it applies the ManifestWork's manifests on the spoke.
func (s *story) deliver(spoke string) {
	s.Helper()
	var work workv1.ManifestWork
	stored, err := s.fleet.Kubectl(s.ctx, "", "get", "manifestwork", names.Agent, "-n", spoke, "-o", "json")
	s.must(errors.Join(err, json.Unmarshal([]byte(stored), &work)))
	var manifests strings.Builder
	for _, manifest := range work.Spec.Workload.Manifests {
		manifests.Write(manifest.Raw)
	}
	_, err = s.fleet.Kubectl(s.ctx, manifests.String(), "apply", "--server-side", "--force-conflicts", "--context", spoke, "-f", "-")
	s.must(err)
}

func TestBesideAnOCMHub(t *testing.T) {
	t.Parallel()
	runChaptersOn(t, fleet.Options{HubArgs: []string{"--ocm"}, Spokes: []fleet.SpokeSpec{{Name: eu1}, {Name: eu2, Unjoined: true}}},
		chapter{"WorkloadsFollowAPlacement", followsAPlacement},
		chapter{"LeavingRecallsTheAgent", leavingRecallsTheAgent},
	)
}

func followsAPlacement(s *story) {
	writes := s.writes()

	s.create("Runner", "plain", "image: v1, "+onEU1).awaitReady(shares{eu1: 1})
	w := s.create("Runner", "w", "image: v1, replicas: 2, placement: {ocmPlacement: gpus}")
	stalled := func(why string) {
		s.Helper()
		w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonMissingInput, "OCM Placement "+s.ns+"/gpus", why)
	}
	stalled("lacks OCM's CRDs")
	s.installOCM()
	stalled("has no PlacementDecision")

	managed := s.importsAndFollows()
	s.joinsThroughAManifestWork()

	s.decision("gpus-1", eu1)
	s.selects(1)
	w.awaitReady(shares{eu1: 2})
	gate := s.fleet.Spoke(eu2).Gate
	s.must(gate.Hold(s.ctx, s.ns))
	s.decision("gpus-1", eu2)
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonMoving)
	s.eventually("the replacements start", func() error { return equal(len(w.pods(eu2)), 2) })
	s.must(equal(len(w.pods(eu1)), 2))
	s.must(gate.Open(s.ctx, s.ns))
	w.awaitReady(shares{eu2: 2})

	second := s.decision("gpus-2", eu1)
	s.selects(2)
	w.awaitReady(shares{eu1: 1, eu2: 1})
	pods := w.podUIDs()
	s.must(s.hub.Delete(s.ctx, second))
	stalled("list only 1")
	s.must(errors.Join(s.hub.Delete(s.ctx, s.decision("gpus-1", eu2)), s.hub.Delete(s.ctx, managed)))
	stalled("has no PlacementDecision")
	s.awaitBeats(eu2, 1)
	s.awaitLive(eu2)
	s.must(equal(w.podUIDs(), pods))
	s.must(equal(writes().Where(func(w audit.Write) bool { return strings.HasSuffix(w.Group, "open-cluster-management.io") }), audit.Writes{}))
}

func leavingRecallsTheAgent(s *story) {
	s.manage(eu2, "", "")
	w := s.create("Runner", "w", "image: v1, replicas: 2")
	w.awaitReady(shares{eu1: 1, eu2: 1})
	// OCM's own finalizer keeps the ManifestWork until the klusterlet has acted on it.
	hub := func(args ...string) string {
		s.Helper()
		out, err := s.fleet.Kubectl(s.ctx, "", append(args, "--namespace", eu2)...)
		s.must(err)
		return out
	}
	hub("patch", "manifestwork", names.Agent, "--type=merge", "--patch", `{"metadata":{"finalizers":["`+workv1.ManifestWorkFinalizer+`"]}}`)

	_, access := s.access(eu2)
	account := client.ObjectKey{Namespace: names.ClusterNamespace(eu2), Name: names.Agent}
	verdict := revoked.NewHolder(access.Config(), account, "/apis/flotilla.dev/v1alpha1/remoteclusters/"+eu2, "/api/v1/namespaces/"+account.Namespace+"/secrets").KeepTrying(s.ctx)

	s.must(contains(s.plugin("leave", eu2), "eu-2 has left"))
	w.awaitReady(shares{eu1: 2})
	var work workv1.ManifestWork
	s.must(json.Unmarshal([]byte(hub("get", "manifestwork", names.Agent, "-o", "json")), &work))
	s.must(errors.Join(equal(work.DeletionTimestamp != nil, true), equal(work.Spec.DeleteOption.PropagationPolicy, workv1.DeletePropagationPolicyTypeForeground),
		equal(len(w.pods(eu2)), 0)))
	s.eventually("it is imported again, and has a new account", func() error {
		var rc v1alpha1.RemoteCluster
		return errors.Join(s.hub.Get(s.ctx, account, &corev1.ServiceAccount{}), s.hub.Get(s.ctx, client.ObjectKey{Name: eu2}, &rc),
			is(rc.Status.Conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonNeverJoined))
	})
	// The agent that left is still running.
	s.must(errors.Join(verdict(), equal(s.cluster(eu2).Spec.ClusterID, ""), equal(len(w.pods(eu2)), 0)))
}

func (s *story) importsAndFollows() *unstructured.Unstructured {
	s.Helper()
	follows := func(labels, taints string) {
		s.Helper()
		s.eventually("the RemoteCluster follows", func() error {
			var rc v1alpha1.RemoteCluster
			err := s.hub.Get(s.ctx, client.ObjectKey{Name: eu2}, &rc)
			var keys []string
			for _, taint := range rc.Spec.Taints {
				keys = append(keys, taint.Key)
			}
			return errors.Join(err, equal(rc.Labels["gpu"]+"/"+rc.Labels["old"]+"/"+rc.Labels["ours"], labels), equal(strings.Join(keys, " "), taints),
				contains(fmt.Sprint(rc.Status.Claims), "AWS"))
		})
	}
	const since = `, timeAdded: "2030-01-01T00:00:00Z"}`
	s.manage(eu2, `gpu: a100, old: "yes"`, "{key: repairs, effect: NoSelect"+since+", {key: "+ocmGroup+"/unreachable, effect: NoSelect"+since)
	follows("a100/yes/", "repairs")
	s.kubectl("label", "remotecluster", eu2, "ours=too")
	managed := s.manage(eu2, "gpu: h100", "")
	follows("h100//too", "")
	return managed
}

func (s *story) joinsThroughAManifestWork() {
	s.Helper()
	spoke := s.fleet.Spoke(eu2)
	join := []string{"flotilla", "join", eu2, "--ocm", "--hub-url", spoke.HubURL, "--heartbeat-seconds=2", "--wait=false"}
	// A repeat without the flag keeps the opt-in in the ManifestWork.
	s.kubectl(append(join, "--manifests")...)
	s.kubectl(join...)
	s.deliver(eu2)
	s.must(spoke.Agent.Start(s.ctx))
	s.awaitLive(eu2)
	s.must(contains(s.kubectl("get", "clusterrolebinding", "flotilla-manifests", "--context", eu2, "-o", "jsonpath={.subjects}"), names.Agent))

	tokens := func() (given, used string) {
		var secret corev1.Secret
		s.must(spoke.Client.Get(s.ctx, client.ObjectKey{Namespace: names.AgentNamespace, Name: credentials.SecretName}, &secret))
		access, err := credentials.FromSecret(&secret)
		s.must(err)
		return credentials.Fingerprint(string(secret.Data["token"])), credentials.Fingerprint(access.Token)
	}
	s.eventually("the agent has a token of its own", func() error {
		given, used := tokens()
		return equal(given != used, true)
	})
	_, renewed := tokens()
	s.deliver(eu2)
	_, used := tokens()
	s.must(equal(used, renewed))
}
