package cache

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"
)

func TestAPackedPodReadsAsBefore(t *testing.T) {
	want := &corev1.Pod{}
	err := yaml.UnmarshalStrict([]byte(`{
		metadata: {namespace: team, name: p, uid: u, resourceVersion: "7", labels: {app: a}, deletionTimestamp: "2026-01-01T00:00:00Z", ownerReferences: [{kind: Job, name: j}]},
		spec: {nodeName: node, containers: [{name: app, resources: {requests: {cpu: 1500m}}}]},
		status: {phase: Running, containerStatuses: [{name: app, restartCount: 3, lastState: {terminated: {exitCode: 1}}}]}}`), want)
	if err != nil {
		t.Fatal(err)
	}
	packed, err := pack(want.DeepCopy())
	if err != nil {
		t.Fatal(err)
	}
	// A deletion that the watch missed arrives as a tombstone.
	tombstone, _ := unpacked(toolscache.DeletedFinalStateUnknown{Obj: packed}).(toolscache.DeletedFinalStateUnknown)
	if got, _ := tombstone.Obj.(*corev1.Pod); !equality.Semantic.DeepEqual(want, got) {
		t.Error(cmp.Diff(want, got))
	}
	key, err := toolscache.MetaNamespaceKeyFunc(packed)
	if stored, _ := meta.Accessor(packed); err != nil || key != "team/p" || stored.GetResourceVersion() != "7" {
		t.Errorf("an informer would store it as %q (%v)", key, err)
	}
}
