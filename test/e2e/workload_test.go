package e2e

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// shares is a number for each cluster. Those with none are left out.
type shares map[string]int32

// workload is a handle on one workload of a test.
type workload struct {
	env  *testEnv
	kind kinds.Kind
	name string
}

func (e *testEnv) workload(kind, name string) workload {
	e.Helper()
	k, ok := kinds.Named(kind)
	if !ok {
		e.Fatalf("no kind %s", kind)
	}
	return workload{e, k, name}
}

// create applies a workload. spec is the inside of a YAML flow map, such as "image: a, replicas: 3".
func (e *testEnv) create(kind, name, spec string) workload {
	e.Helper()
	e.apply(fmt.Sprintf("{kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec))
	return e.workload(kind, name)
}

func (w workload) ref() v1alpha1.WorkloadReference {
	return v1alpha1.WorkloadReference{Kind: w.kind.Name, Namespace: w.env.ns, Name: w.name}
}

func (w workload) object() *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(w.kind.GVK())
	u.SetNamespace(w.env.ns)
	u.SetName(w.name)
	return u
}

func (w workload) get() v1alpha1.Workload {
	w.env.Helper()
	u := w.object()
	w.env.Must(w.env.hub.Get(w.env.ctx, w.env.key(w.name), u))
	// A test may store a value that doesn't decode.
	decoded, _ := w.kind.Decode(u)
	return decoded
}

// edit merges into the spec, written as for create.
func (w workload) edit(spec string) {
	w.env.Helper()
	w.env.patch(w.env.hub, w.object(), "{spec: {"+spec+"}}")
}

func (w workload) annotate(key, value string) {
	w.env.Helper()
	w.env.patch(w.env.hub, w.object(), fmt.Sprintf("{metadata: {annotations: {%s: %q}}}", key, value))
}

// delete deletes the workload, and waits until it is gone.
func (w workload) delete() {
	w.env.Helper()
	w.env.Must(w.env.hub.Delete(w.env.ctx, w.object()))
	w.env.Eventually(w.name+" is gone", func() error { return w.env.absent(w.env.hub, w.name, w.object()) })
}

// await waits until a status of the current generation passes verify, and returns it.
func (w workload) await(what string, verify func(*v1alpha1.FleetStatus) error) *v1alpha1.FleetStatus {
	w.env.Helper()
	var status *v1alpha1.FleetStatus
	w.env.Eventually(w.name+" "+what, func() error {
		current := w.get()
		if status = current.FleetStatus(); status.ObservedGeneration != current.GetGeneration() {
			return fmt.Errorf("the hub has seen generation %d, not %d", status.ObservedGeneration, current.GetGeneration())
		}
		if err := verify(status); err != nil {
			return fmt.Errorf("%w\nstatus: %+v", err, *status)
		}
		return nil
	})
	return status
}

// awaitReady waits until the workload is Ready with exactly those shares.
func (w workload) awaitReady(want shares) *v1alpha1.FleetStatus {
	w.env.Helper()
	return w.await("is ready", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(hasCondition(status.Conditions, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonReady), check.Equal(sharesOf(status), want))
	})
}

// awaitCondition waits for a condition whose message has every part.
func (w workload) awaitCondition(condition string, value metav1.ConditionStatus, reason string, parts ...string) *v1alpha1.FleetStatus {
	w.env.Helper()
	return w.await("has "+condition, func(status *v1alpha1.FleetStatus) error {
		return hasCondition(status.Conditions, condition, value, reason, parts...)
	})
}

// awaitProblem waits for a problem whose message has every part.
func (w workload) awaitProblem(cluster, reason string, parts ...string) *v1alpha1.FleetStatus {
	w.env.Helper()
	return w.await("has "+reason, func(status *v1alpha1.FleetStatus) error {
		return hasProblem(status.Problems, cluster, reason, parts...)
	})
}

func hasProblem(problems []v1alpha1.ClusterProblem, cluster, reason string, parts ...string) error {
	for _, p := range problems {
		if p.Cluster == cluster && p.Reason == reason {
			return check.Contains(p.Message, parts...)
		}
	}
	return fmt.Errorf("no %s on %s", reason, cluster)
}

func hasCondition(conditions []metav1.Condition, condition string, value metav1.ConditionStatus, reason string, parts ...string) error {
	c := meta.FindStatusCondition(conditions, condition)
	if c == nil || c.Status != value || c.Reason != reason {
		return fmt.Errorf("%s is %+v, want %s with reason %s", condition, c, value, reason)
	}
	return check.Contains(c.Message, parts...)
}

func sharesOf(status *v1alpha1.FleetStatus) shares {
	assigned := shares{}
	for _, row := range status.Clusters {
		assigned[row.Name] = row.Replicas
	}
	return assigned
}

func rowOf(status *v1alpha1.FleetStatus, cluster string) v1alpha1.ClusterShare {
	if i := slices.IndexFunc(status.Clusters, func(row v1alpha1.ClusterShare) bool { return row.Name == cluster }); i >= 0 {
		return status.Clusters[i]
	}
	return v1alpha1.ClusterShare{}
}

func (w workload) bundle(cluster string) *v1alpha1.Bundle {
	w.env.Helper()
	b := &v1alpha1.Bundle{}
	w.env.Must(w.env.hub.Get(w.env.ctx, client.ObjectKey{Namespace: names.ClusterNamespace(cluster), Name: names.Bundle(w.ref())}, b))
	return b
}

// pods lists the workload's pods on a spoke that aren't stopping.
func (w workload) pods(spoke string) []corev1.Pod {
	w.env.Helper()
	var list corev1.PodList
	w.env.Must(w.env.spoke(spoke).List(w.env.ctx, &list, client.InNamespace(w.env.ns), client.MatchingLabels(names.PodLabels(w.ref()))))
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// podUIDs identifies the workload's pods across the fleet, to show later that none was replaced.
func (w workload) podUIDs() map[types.UID]string {
	w.env.Helper()
	uids := map[types.UID]string{}
	for _, spoke := range w.env.fleet.SpokeNames() {
		for _, pod := range w.pods(spoke) {
			uids[pod.UID] = spoke + "/" + pod.Name
		}
	}
	return uids
}

// requirePods is podUIDs for a workload that must have pods. Comparing two empty sets would prove nothing.
func (w workload) requirePods() map[types.UID]string {
	w.env.Helper()
	pods := w.podUIDs()
	if len(pods) == 0 {
		w.env.Fatalf("%s has no pods", w.name)
	}
	return pods
}
