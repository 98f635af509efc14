package upgrade

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// snapshot identifies all that belongs to one namespace. Its maps are keyed by cluster, kind and name.
// It holds UIDs and generations, so a change still shows after it has been undone.
type snapshot struct {
	Pods      map[string]string
	Objects   map[string]string
	Revisions map[string]string
	Bundles   map[string]string
}

// appliedKinds are those that the fixtures become on a spoke.
var appliedKinds = []schema.GroupVersionKind{
	appsv1.SchemeGroupVersion.WithKind("Deployment"), appsv1.SchemeGroupVersion.WithKind("StatefulSet"), nativePool,
	corev1.SchemeGroupVersion.WithKind("Service"), corev1.SchemeGroupVersion.WithKind("ConfigMap"), corev1.SchemeGroupVersion.WithKind("Secret"),
}

func (e *testEnv) snapshot(namespace string) snapshot {
	e.Helper()
	s := snapshot{Pods: e.podUIDs(namespace), Objects: map[string]string{}, Revisions: map[string]string{}, Bundles: map[string]string{}}
	version := func(obj metav1.Object) string {
		return fmt.Sprintf("%s, generation %d", obj.GetUID(), obj.GetGeneration())
	}
	for _, spoke := range e.fleet.SpokeNames() {
		for _, obj := range e.appliedObjects(spoke, namespace) {
			s.Objects[spoke+" "+obj.GetKind()+" "+obj.GetName()] = version(&obj)
		}
	}
	for _, w := range e.workloads(namespace) {
		s.Revisions[w.String()] = e.awaitRevision(w)
	}
	var bundles v1alpha1.BundleList
	e.Must(e.hub.List(e.ctx, &bundles, client.MatchingLabels{v1alpha1.LabelNamespace: namespace}))
	for _, b := range bundles.Items {
		s.Bundles[b.Labels[v1alpha1.LabelCluster]+" "+b.Spec.Workload.String()] = version(&b) + ", revision " + b.Spec.Revision
	}
	return s
}

// freeze records that nothing in those namespaces should change from now on.
func (e *testEnv) freeze(namespaces ...string) {
	e.Helper()
	for _, namespace := range namespaces {
		s := e.snapshot(namespace)
		if len(s.Pods) == 0 || len(s.Objects) == 0 || len(s.Revisions) == 0 || len(s.Bundles) == 0 {
			e.Fatalf("the snapshot of %s would prove too little: %+v", namespace, s)
		}
		e.frozen[namespace] = s
	}
}

func (e *testEnv) checkFrozen() {
	e.Helper()
	e.awaitSteady()
	var errs []error
	for namespace, before := range e.frozen {
		if err := check.Equal(e.snapshot(namespace), before); err != nil {
			errs = append(errs, fmt.Errorf("namespace %s changed without a cause: %w", namespace, err))
		}
	}
	e.Must(errs...)
}

func (e *testEnv) workloads(namespace string) []workload {
	e.Helper()
	var workloads []workload
	for _, example := range everyKind(namespace) {
		all, err := list(e.ctx, e.hub, v1alpha1.GroupVersion.WithKind(example.kind), client.InNamespace(namespace))
		e.Must(err)
		for _, u := range all {
			workloads = append(workloads, workload{example.kind, namespace, u.GetName()})
		}
	}
	return workloads
}

func (e *testEnv) awaitRevision(w workload) string {
	e.Helper()
	return e.await(w, "has a revision", func(status *v1alpha1.FleetStatus) error { return check.Equal(status.Revision != "", true) }).Revision
}

// appliedObjects lists what Flotilla has applied on a spoke.
func (e *testEnv) appliedObjects(spoke, namespace string) []unstructured.Unstructured {
	e.Helper()
	var objects []unstructured.Unstructured
	for _, kind := range appliedKinds {
		some, err := list(e.ctx, e.fleet.Spoke(spoke).Client, kind, client.InNamespace(namespace), client.HasLabels{v1alpha1.LabelBundle})
		if kind != nativePool || !meta.IsNoMatchError(err) {
			e.Must(err)
		}
		objects = append(objects, some...)
	}
	return objects
}

// pods lists those that aren't stopping.
func (e *testEnv) pods(spoke, namespace string) []corev1.Pod {
	e.Helper()
	var pods corev1.PodList
	e.Must(e.fleet.Spoke(spoke).Client.List(e.ctx, &pods, client.InNamespace(namespace)))
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

func (e *testEnv) podUIDs(namespace string) map[string]string {
	e.Helper()
	uids := map[string]string{}
	for _, spoke := range e.fleet.SpokeNames() {
		for _, pod := range e.pods(spoke, namespace) {
			uids[spoke+" Pod "+pod.Name] = string(pod.UID)
		}
	}
	return uids
}

func (e *testEnv) heldPods() []corev1.Pod {
	e.Helper()
	held, err := e.fleet.Spoke(eu2).Gate.Held(e.ctx, movingNamespace)
	e.Must(err)
	return held
}

func (e *testEnv) secrets(spoke, namespace string) []corev1.Secret {
	e.Helper()
	var secrets corev1.SecretList
	e.Must(e.fleet.Spoke(spoke).Client.List(e.ctx, &secrets, client.InNamespace(namespace)))
	return secrets.Items
}
