package hub

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
)

func (e *testEnv) createQuota(hard string) *v1alpha1.FleetQuota {
	q := &v1alpha1.FleetQuota{ObjectMeta: metav1.ObjectMeta{Namespace: e.namespace, Name: "team"}}
	must(e.T, yaml.UnmarshalStrict([]byte("{"+hard+"}"), &q.Spec.Hard))
	e.create(q)
	e.awaitQuota(q, "", v1alpha1.ReasonNoneWaiting)
	return q
}

// awaitQuota waits for a summary that starts so, and for a condition with that reason. The hub's timers run meanwhile.
func (e *testEnv) awaitQuota(q *v1alpha1.FleetQuota, summary, reason string) {
	e.Helper()
	e.eventuallyFast("the quota shows "+summary, func() error {
		must(e.T, e.get(q))
		for _, c := range q.Status.Conditions {
			if c.Reason == reason && c.ObservedGeneration == q.Generation && strings.HasPrefix(q.Status.Summary, summary) {
				return nil
			}
		}
		return fmt.Errorf("its status is %+v", q.Status)
	})
}

// eventuallyFast is eventually, for a check that has to wait for timers of about a second.
func (e *testEnv) eventuallyFast(what string, check func() error) {
	e.Helper()
	limit := e.clock.Now().Add(20 * time.Minute)
	e.eventually(what, func() error {
		if e.clock.Now().Before(limit) {
			e.clock.Step(50 * time.Millisecond)
		}
		return check()
	})
}

// assignedReplicas adds up the namespace's Bundles.
func (e *testEnv) assignedReplicas() (total int32) {
	var list v1alpha1.BundleList
	must(e.T, e.admin.List(e.ctx, &list))
	for i := range list.Items {
		if spec := &list.Items[i].Spec; spec.Workload.Namespace == e.namespace {
			total += spec.Replicas
		}
	}
	return total
}

func TestFiftyWorkloadsAtOnceNeverPassTheirQuota(t *testing.T) {
	e := newEnv(t)
	e.join("a", neverSilent)
	e.join("b", neverSilent)
	q := e.createQuota("pods: 31")
	t.Cleanup(func() {
		must(t, e.admin.DeleteAllOf(e.ctx, &v1alpha1.RemoteCluster{}))
		must(t, e.admin.DeleteAllOf(e.ctx, &v1alpha1.Runner{}, client.InNamespace(e.namespace)))
		e.eventually("the workloads are gone", func() error {
			var list v1alpha1.RunnerList
			must(t, e.admin.List(e.ctx, &list, client.InNamespace(e.namespace)))
			return equal(len(list.Items), 0)
		})
	})
	// No share falls in this test, so an excess at any time would still show at the end.
	settled := func(want int32) {
		t.Helper()
		e.eventuallyFast("every workload is planned", func() error {
			var list v1alpha1.RunnerList
			must(t, e.admin.List(e.ctx, &list, client.InNamespace(e.namespace)))
			placed := int32(0)
			for i := range list.Items {
				s := list.Items[i].FleetStatus()
				if s.ObservedGeneration != list.Items[i].Generation {
					return fmt.Errorf("%s has no status", list.Items[i].Name)
				}
				placed += s.DesiredReplicas - s.UnplacedReplicas
			}
			return equal(placed, want)
		})
		must(t, equal(e.assignedReplicas(), want))
	}
	create := func(from, to int) {
		for i := from; i < to; i++ {
			w := &v1alpha1.Runner{ObjectMeta: metav1.ObjectMeta{Namespace: e.namespace, Name: fmt.Sprint("w-", i)}}
			w.Spec.Image, w.Spec.Replicas = "v1", new(int32(3))
			// Otherwise a workload that the restart left on one cluster would move, and its surplus would add to the Bundles.
			w.Spec.Placement = &v1alpha1.Placement{Rebalance: v1alpha1.RebalanceManual}
			must(t, e.admin.Create(e.ctx, w))
		}
	}

	// The first hub is stopped part way. The second finds some Bundles, and all the other workloads at once.
	create(0, 6)
	e.eventually("a Bundle exists", func() error { return equal(e.assignedReplicas() > 0, true) })
	e.stopHub()
	create(6, 50)
	e.startHub()
	settled(31)
	e.awaitQuota(q, "pods: 31/31", v1alpha1.ReasonWorkloadsWaiting)

	e.patchSpec(q, "hard: {pods: 40}")
	settled(40)
	e.patchSpec(q, "hard: {pods: 5}")
	e.awaitQuota(q, "pods: 40/5", v1alpha1.ReasonOverQuota)
	settled(40)
}

func TestAQuotaChargesOverridesAndOrphansAndFreesWhatIsDeleted(t *testing.T) {
	e := newEnv(t)
	a := e.join("a", neverSilent)
	q := e.createQuota("requests.cpu: 4")
	w := e.deploy("image: v1, replicas: 2, resources: {requests: {cpu: 1}}", a)
	e.awaitQuota(q, "requests.cpu: 2/4", v1alpha1.ReasonNoneWaiting)

	revision := w.bundle(a).Spec.Revision
	w.edit(fmt.Sprintf("overrides: [{clusterNames: [%s], patch: {resources: {requests: {cpu: 3}}}}]", a.name))
	w.awaitReason(v1alpha1.ConditionReady, v1alpha1.ReasonFleetQuotaExceeded)
	must(t, equal(w.bundle(a).Spec.Revision, revision))
	e.awaitQuota(q, "requests.cpu: 2/4", v1alpha1.ReasonWorkloadsWaiting)
	w.edit("overrides: null")

	// A neighbour gets the half that is left.
	other := &v1alpha1.Runner{ObjectMeta: metav1.ObjectMeta{Namespace: e.namespace, Name: "other"}}
	must(t, yaml.UnmarshalStrict([]byte("{image: v1, replicas: 4, resources: {requests: {cpu: 1}}}"), &other.Spec))
	e.create(other)
	unplaced := func(want int32) {
		t.Helper()
		e.eventuallyFast(fmt.Sprint(want, " replicas are unplaced"), func() error {
			must(t, e.get(other))
			return equal([2]int32{other.FleetStatus().DesiredReplicas, other.FleetStatus().UnplacedReplicas}, [2]int32{4, want})
		})
	}
	unplaced(2)
	must(t, hasReason(other.FleetStatus().Conditions, v1alpha1.ConditionPlaced, v1alpha1.ReasonFleetQuotaExceeded))

	// Orphaning frees nothing, neither before the cluster reports the pods nor afterwards.
	must(t, e.admin.Delete(e.ctx, w.object(), client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	e.eventuallyFast("the Bundle is gone", func() error { return equal(e.assignedReplicas(), 2) })
	// The bare API server has no garbage collector to remove its own finalizer.
	must(t, e.admin.Patch(e.ctx, w.object(), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
	reportOrphans := func(milliCPU int64) {
		rc := a.object()
		must(t, e.get(rc))
		rc.Status.Orphans, rc.Status.OrphanCount = []v1alpha1.WorkloadReference{{Kind: "Runner", Namespace: e.namespace, Name: "w"}}, 1
		rc.Status.OrphanRequests = []v1alpha1.NamespaceRequests{{Namespace: e.namespace, Requests: v1alpha1.Resources{MilliCPU: milliCPU}}}
		must(t, statuswriter.Replace(e.ctx, e.admin, rc, rc.Status))
	}
	reportOrphans(2500)
	e.clock.Step(time.Minute)
	e.awaitQuota(q, "requests.cpu: 4500m/4", v1alpha1.ReasonOverQuota)
	unplaced(2)
	reportOrphans(0)
	unplaced(0)

	must(t, e.admin.Delete(e.ctx, other))
	e.awaitQuota(q, "requests.cpu: 0/4", v1alpha1.ReasonNoneWaiting)
	must(t, equal(meta.IsStatusConditionFalse(q.Status.Conditions, v1alpha1.ConditionExceeded), true))
}

func TestAQuotaThatWouldLimitNothingIsRefused(t *testing.T) {
	admin, err := client.New(apiServer.Config, client.Options{})
	must(t, err)
	for hard, want := range map[string]string{
		`{}`:                           "at least 1",
		`{cpu: 1}`:                     "a key must be pods, requests.cpu",
		`{limits.cpu: 1}`:              "a key must be",
		`{requests.gpu: 1}`:            "a key must be",
		`{pods: -1}`:                   "greater than or equal to 0",
		`{pods: "-1"}`:                 "should match",
		`{requests.cpu: "1e99999999"}`: "should match",
		`{requests.cpu: "0.5", requests.memory: 1.5Gi, requests.nvidia.com/gpu: 0, requests.hugepages-2Mi: 1Gi}`: "",
	} {
		q := &unstructured.Unstructured{}
		must(t, yaml.Unmarshal([]byte("{apiVersion: flotilla.dev/v1alpha1, kind: FleetQuota, metadata: {name: q}, spec: {hard: "+hard+"}}"), q))
		q.SetNamespace(corev1.NamespaceDefault)
		if err := admin.Create(t.Context(), q, client.DryRunAll); (err == nil) != (want == "") || err != nil && (!apierrors.IsInvalid(err) || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", hard, err, want)
		}
	}
}
