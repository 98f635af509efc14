package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

const (
	ytsaurus  = `{kind: RemoteYtsaurus, metadata: {name: yt}, spec: {primaryMaster: {cellTag: 1, hostAddresses: [ms-0.example.com]}}}`
	execNodes = `remoteClusterSpec: {name: yt}, volumes: [{name: data, emptyDir: {}}], volumeMounts: [{name: data, mountPath: /yt}], ` +
		`locations: [{locationType: ChunkCache, path: /yt/cache}, {locationType: Slots, path: /yt/slots}]`
)

// kindsOn lists the kind of each object that a workload has on a spoke.
func (w workload) kindsOn(spoke string) []string {
	w.env.Helper()
	var found []string
	for _, kind := range renderedKinds {
		objects, err := listMetadata(w.env.ctx, w.env.spoke(spoke), kind, client.InNamespace(w.env.ns), client.MatchingLabels{v1alpha1.LabelBundle: names.Bundle(w.ref())})
		w.env.Must(err)
		for _, obj := range objects {
			if len(obj.GetOwnerReferences()) > 0 {
				w.env.Errorf("%s %s has an owner, whose deletion would stop its pods", kind.Kind, obj.GetName())
			}
			found = append(found, kind.Kind)
		}
	}
	return found
}

func (w workload) imagesOn(spoke string) []string {
	var images []string
	for _, pod := range w.pods(spoke) {
		images = append(images, pod.Spec.Containers[0].Image)
	}
	return images
}

func TestEachKindFromApplyToDelete(t *testing.T) {
	t.Parallel()
	for kind, c := range map[string]struct {
		spec    string
		image   string
		objects []string
	}{
		"Runner":          {"replicas: 8", "image: %s", []string{"Service", "Deployment"}},
		"WorkerPool":      {"replicas: 8", "ateomImage: %s", []string{"Deployment"}},
		"PodSpecWorkload": {"replicas: 8", "podSpec: {containers: [{name: app, image: %s, ports: [{containerPort: 80}]}]}", []string{"Service", "Deployment"}},
		"RemoteExecNodes": {"instanceCount: 8, " + execNodes, "coreImage: %s", []string{"ConfigMap", "Service", "Service", "StatefulSet"}},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			e := newEnv(t)
			e.apply(ytsaurus)
			w := e.create(kind, "w", c.spec+", placement: {preferences: [{clusterNames: [eu-1], weight: 2}]}, "+fmt.Sprintf(c.image, firstImage))
			runs := func(want shares, image string) {
				e.Helper()
				status := w.awaitReady(want)
				total := want[eu1] + want[eu2] + want[us1]
				e.Must(check.Equal([]int32{status.DesiredReplicas, status.Replicas, status.ReadyReplicas, status.UpdatedReplicas}, slices.Repeat([]int32{total}, 4)))
				for spoke, share := range want {
					e.Must(check.Equal(w.kindsOn(spoke), c.objects), check.Equal(w.imagesOn(spoke), slices.Repeat([]string{image}, int(share))))
				}
			}
			runs(shares{eu1: 4, eu2: 2, us1: 2}, firstImage)

			e.kubectl("scale", w.kind.Plural+"/w", "--replicas=4")
			runs(shares{eu1: 2, eu2: 1, us1: 1}, firstImage)

			w.edit(fmt.Sprintf(c.image, secondImage))
			runs(shares{eu1: 2, eu2: 1, us1: 1}, secondImage)

			w.delete()
			for _, spoke := range e.fleet.SpokeNames() {
				e.Must(check.Equal(w.kindsOn(spoke), nil), check.Equal(w.imagesOn(spoke), nil))
				e.Eventually("the agent's copy is gone", func() error {
					var applied v1alpha1.AppliedBundleList
					e.Must(e.spoke(spoke).List(e.ctx, &applied, client.MatchingLabels(names.WorkloadLabels(w.ref()))))
					return check.Equal(len(applied.Items), 0)
				})
			}
		})
	}
}

func TestDuplicatedRunsTheCountOnEachSelectedCluster(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: v1, replicas: 2, placement: {strategy: Duplicated, clusterSelector: {matchLabels: {region: eu}}}")
	e.Must(check.Equal(w.awaitReady(shares{eu1: 2, eu2: 2}).DesiredReplicas, 4))

	w.edit("placement: {clusterNames: [eu-2, us-1]}")
	w.awaitReady(shares{eu2: 2})
	e.Must(check.Equal(w.kindsOn(eu1), nil))
}

func TestDescribeSaysWhyOnEachCluster(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.openNamespace(us1)
	e.applyOn(us1, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: "0"}}}`)
	e.Eventually("the quota is in force", func() error {
		return check.Equal(len(get[corev1.ResourceQuota](e, e.spoke(us1), "none").Status.Used), 1)
	})
	w := e.create("Runner", "w", `image: v1, replicas: 3, overrides: [`+
		`{clusterNames: [eu-1], patch: {image: `+missingImage+`}}, {clusterNames: [eu-2], patch: {nodeSelector: {disk: tape}}}]`)
	w.awaitProblem(eu1, "ImagePullBackOff")
	w.awaitProblem(eu2, "Unschedulable", "node affinity/selector")
	status := w.awaitProblem(us1, v1alpha1.ProblemQuotaExceeded, "exceeded quota: none")
	e.Must(hasCondition(status.Conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonFailing))

	described := strings.Join(strings.Fields(e.kubectl("describe", "runner", "w")), " ")
	for cluster, reason := range map[string]string{eu1: "ImagePullBackOff", eu2: "Unschedulable", us1: v1alpha1.ProblemQuotaExceeded} {
		_, problem, _ := strings.Cut(described, "Cluster: "+cluster)
		problem, _, _ = strings.Cut(problem, "Cluster: ")
		e.Must(check.Contains(problem, "Reason: "+reason))
	}
	// A node may yet arrive for eu-2's pod.
	e.Must(check.Equal([]v1alpha1.ShareState{rowOf(status, eu1).State, rowOf(status, eu2).State, rowOf(status, us1).State},
		[]v1alpha1.ShareState{v1alpha1.ShareFailing, v1alpha1.ShareProgressing, v1alpha1.ShareFailing}))
	e.Eventually("each has an event", func() error { return check.Contains(e.kubectl("get", "events"), "On eu-1:", "On eu-2:", "On us-1:") })
}

func TestStatefulSetRefusalsReachTheHub(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.openNamespace(eu1)
	e.patch(e.spoke(eu1), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.ns}}, "{metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}}")
	e.apply(ytsaurus)
	w := e.create("RemoteExecNodes", "w", execNodes+`, coreImage: v1, instanceCount: 2, placement: {clusterNames: [eu-1, eu-2]}, `+
		`volumeClaimTemplates: [{metadata: {name: spare}, spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`)
	w.awaitProblem(eu1, v1alpha1.ProblemFailedCreate, "violates PodSecurity")
	w.awaitProblem(eu2, v1alpha1.ProblemUnboundClaim)
}

func TestReadyIsNeverTrueTooEarlyOrTooLong(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: v1, replicas: 3, rollout: {maxConcurrent: 3}")
	all := shares{eu1: 1, eu2: 1, us1: 1}
	first := w.awaitReady(all)

	// The old pods stay ready all through the update, which is what fools a count of ready pods.
	gate := e.fleet.Spoke(us1).Gate
	e.Must(gate.Hold(e.ctx, e.ns))
	versions := w.record()
	w.edit("image: v2")
	w.await("waits for us-1 alone", func(status *v1alpha1.FleetStatus) error {
		return check.Equal([]v1alpha1.ShareState{rowOf(status, eu1).State, rowOf(status, eu2).State, rowOf(status, us1).State},
			[]v1alpha1.ShareState{v1alpha1.ShareReady, v1alpha1.ShareReady, v1alpha1.ShareProgressing})
	})
	w.await("sees every new pod", func(status *v1alpha1.FleetStatus) error {
		return check.Equal([]int32{status.UpdatedReplicas, status.ReadyReplicas, status.Replicas}, []int32{3, 3, 4})
	})
	for _, version := range versions() {
		status := version.FleetStatus()
		if ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); ready.Status == metav1.ConditionTrue &&
			(ready.ObservedGeneration != first.ObservedGeneration || status.ObservedGeneration != first.ObservedGeneration) {
			t.Errorf("Ready in the middle of an update: %+v", status)
		}
	}
	e.Must(gate.Open(e.ctx, e.ns))
	w.awaitReady(all)

	pod := &w.pods(eu2)[0]
	e.Must(kubelet.Set(e.ctx, e.spoke(eu2), pod, kubelet.Crashing))
	status := w.awaitProblem(eu2, "CrashLoopBackOff", "exited with code 1")
	e.Must(hasCondition(status.Conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonFailing), check.Equal(status.ReadyReplicas, 2))
	e.Must(kubelet.Set(e.ctx, e.spoke(eu2), pod, kubelet.OOMKilled))
	w.awaitProblem(eu2, "OOMKilled")
	e.Must(kubelet.Set(e.ctx, e.spoke(eu2), pod, kubelet.Ready))
	e.Must(check.Equal(w.awaitReady(all).Problems, nil))
}

func TestBadInputNamesItsFieldAndHarmsNoOther(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	for spec, field := range map[string]string{
		"image: v1, replicas: -1":                  "spec.replicas",
		"replicas: 1":                              "spec.image",
		"image: v1, placement: {strategy: Random}": "spec.placement.strategy",
	} {
		err := e.tryApply(e.hub, "{kind: Runner, metadata: {name: refused}, spec: {"+spec+"}}")
		e.Must(check.Contains(fmt.Sprint(err), field))
	}

	const sound = "image: v1, replicas: 1, placement: {clusterNames: [eu-1]}"
	w := e.create("Runner", "w", sound)
	w.awaitReady(shares{eu1: 1})
	pods := w.requirePods()
	for i, c := range []struct{ fault, undo, field string }{
		{"placement: {clusterSelector: {matchExpressions: [{key: region, operator: Near}]}}", "placement: {clusterSelector: null}", "spec.placement.clusterSelector"},
		{`resources: {requests: {cpu: "1e1.5"}}`, "resources: null", "spec.resources.requests"},
		{"overrides: [{patch: {imagee: v2}}]", "overrides: null", "imagee"},
	} {
		w.edit("image: v2, " + c.fault)
		status := w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidSpec, c.field)
		e.Must(check.Equal(status.ReadyReplicas, 1))
		e.create("Runner", fmt.Sprint("other", i), sound).awaitReady(shares{eu1: 1})
		e.Must(check.Equal(*get[appsv1.Deployment](e, e.spoke(eu1), "w").Spec.Replicas, 1))
		w.edit("image: v1, " + c.undo)
		w.awaitReady(shares{eu1: 1})
	}
	e.Must(check.Equal(w.podUIDs(), pods))
}
