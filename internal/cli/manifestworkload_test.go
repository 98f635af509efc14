package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

var shop = v1alpha1.WorkloadReference{Kind: v1alpha1.ManifestWorkloadKind, Namespace: "team", Name: "shop"}

// createPinnedShop creates a ManifestWorkload with Pinned volumes, and its Bundle on eu-1.
func createPinnedShop(t *testing.T, status v1alpha1.FleetStatus) (*v1alpha1.ManifestWorkload, *v1alpha1.Bundle) {
	t.Helper()
	w := &v1alpha1.ManifestWorkload{ObjectMeta: objectMeta(shop.Namespace, shop.Name)}
	w.Spec.Volumes = v1alpha1.VolumesPinned
	w.Spec.Objects = map[string]runtime.RawExtension{"configmap/a": {Raw: []byte(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`)}}
	must(t, patchStatus(t.Context(), create(t, w), status))
	b := &v1alpha1.Bundle{ObjectMeta: objectMeta(names.ClusterNamespace("eu-1"), names.Bundle(shop)), Spec: v1alpha1.BundleSpec{Workload: shop, Replicas: 1}}
	b.Labels = names.WorkloadLabels(shop)
	return w, create(t, b)
}

func createManifestsCluster(t *testing.T, name string) *v1alpha1.RemoteCluster {
	t.Helper()
	rc := createRemoteCluster(t, name, v1alpha1.ReasonHeartbeat)
	rc.Status.Protocol, rc.Status.Features = 2, []v1alpha1.Feature{v1alpha1.FeatureManifests}
	must(t, patchStatus(t.Context(), rc, rc.Status))
	return rc
}

func TestAPinnedWorkloadSaysWhyItStays(t *testing.T) {
	createManifestsCluster(t, "eu-1")
	w, _ := createPinnedShop(t, withPlacement(statusOf("Ready", "", share("eu-1", 1, 1, "Ready")), "False", v1alpha1.ReasonPinned, "They stay."))
	for _, line := range []string{"drain eu-1", "leave eu-1"} {
		out, _ := start(t, line)
		out.waitFor(t, "team/manifestworkload/shop: Blocked. Its spec.volumes is Pinned")
	}

	out, expectExit := start(t, "rebalance manifestworkload/shop -n team")
	out.waitFor(t, "Waiting for the hub")
	must(t, admin.Get(t.Context(), client.ObjectKeyFromObject(w), w))
	w.Status.ObservedRebalance = w.Annotations[v1alpha1.AnnotationRebalance]
	must(t, patchStatus(t.Context(), w, w.Status))
	out.waitFor(t, "shop: Pinned. Its spec.volumes")
	expectExit(0)
}

func TestStatusOfAManifestWorkload(t *testing.T) {
	status := statusOf("Ready", "", share("eu-1", 1, 1, "Ready"))
	for _, cluster := range []string{"eu-1", "eu-2"} {
		status.KeptObjects = append(status.KeptObjects, v1alpha1.ClusterObject{
			Cluster: cluster, ObjectReference: v1alpha1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Name: "data"},
		})
	}
	web := v1alpha1.ObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"}
	command := v1alpha1.AddedField{Object: web, Container: "c", Field: "command", Manager: "kubectl-edit"}
	status.AddedFields = []v1alpha1.ClusterAddedField{
		{Cluster: "eu-1", AddedField: command}, {Cluster: "eu-2", AddedField: command},
		{Cluster: "eu-1", AddedField: v1alpha1.AddedField{Object: web, Field: "serviceAccountName"}},
	}
	_, b := createPinnedShop(t, status)
	for i := range v1alpha1.MaxSummaries {
		b.Status.Resources = append(b.Status.Resources, v1alpha1.AppliedResource{APIVersion: "v1", Kind: "ConfigMap", Name: fmt.Sprint("c", i)})
	}
	must(t, patchStatus(t.Context(), b, b.Status))
	run(t, "status shop -n team").wants(0, "20 objects", "There may be more", "kept until you delete them", "PersistentVolumeClaim data on eu-1, eu-2",
		"command in container c of Deployment web, by kubectl-edit, on eu-1, eu-2", "serviceAccountName in the pod template of Deployment web, on eu-1").fits(14)
	run(t, "status shop -n team -o wide").wants(0, "ConfigMap c19")
	run(t, "status shop -n team -o json").wants(0, `"keptObjects"`, `"addedFields"`)
}

func TestPlanOfAWrappedChart(t *testing.T) {
	createManifestsCluster(t, "eu-1")
	createRemoteCluster(t, "eu-2", v1alpha1.ReasonHeartbeat)
	const cache = `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: cache}, spec: {replicas: 7, template: {spec: {containers: [{name: a, image: a}]}}}}`
	input := writeFile(t, chart+cache)
	wrapped := run(t, "wrap shop --divide deploy/web -f", input).wants(0).out
	run(t, "plan --render -f", writeFile(t, wrapped)).wants(0, "eu-1 0 4 4 to start", "None on eu-2", "replicas: 4", "replicas: 7", "Secret token goes to eu-1").lacks("hunter2")
	run(t, "plan -f", writeFile(t, run(t, "wrap shop --divide none -f", input).out)).wants(0, "COPIES eu-1 0 1")

	misplaced := strings.Replace(wrapped, "name: cache", "name: cache\n        namespace: other", 1)
	above, _, _ := strings.Cut(misplaced, "namespace: other")
	line := 1 + strings.Count(above, "\n")
	run(t, "plan -f", writeFile(t, misplaced)).wants(1, fmt.Sprintf("f.yaml:%d: spec.objects[deployment.apps/cache].metadata.namespace", line))
	inline := `{apiVersion: flotilla.dev/v1alpha1, kind: ManifestWorkload, metadata: {name: a}, spec: {objects: {secret/a: {apiVersion: v1, kind: Secret, stringData: {k: hunter2}}}}}`
	run(t, "plan -f", writeFile(t, inline)).wants(1, "can't be inline").lacks("hunter2")
}

func TestPlanNotesAPropagateLabelWithNoEffect(t *testing.T) {
	labelled := func(kind string) string {
		return writeFile(t, "{apiVersion: v1, kind: "+kind+`, metadata: {name: a, labels: {flotilla.dev/propagate: "true"}}}`)
	}
	run(t, "plan -f", labelled("ServiceAccount")).wants(0, "flotilla.dev/propagate does nothing on ServiceAccount a", "put it in a ManifestWorkload: kubectl flotilla wrap")
	run(t, "plan -f", labelled("Namespace")).wants(0, "does nothing on Namespace a").lacks("wrap")
	run(t, "plan -f", labelled("ConfigMap")).wants(0).lacks("does nothing")
}

func TestTheRemovalOfAnOrphanedManifestWorkloadNeedsItsProtocol(t *testing.T) {
	rc := createManifestsCluster(t, "eu-1")
	rc.Status.Orphans, rc.Status.OrphanCount = []v1alpha1.WorkloadReference{shop}, 1
	must(t, patchStatus(t.Context(), rc, rc.Status))
	createBundleOnEU1(t, "makes-the-namespace", v1alpha1.BundleSpec{})
	run(t, "orphans --workload manifestworkload/shop --delete --wait=false").wants(0, "Requested the removal of 1 orphan")
	b := &v1alpha1.Bundle{ObjectMeta: objectMeta(names.ClusterNamespace("eu-1"), names.Bundle(shop))}
	must(t, admin.Get(t.Context(), client.ObjectKeyFromObject(b), b))
	must(t, admin.Delete(t.Context(), b))
	if !b.Spec.Remove || b.Spec.MinProtocol != 2 || b.Spec.Observe.Selector != nil {
		t.Errorf("the Bundle's spec is %+v", b.Spec)
	}
}

func TestImportExplainsWhatItCannotConvert(t *testing.T) {
	run(t, "import -f", writeFile(t, chart)).wants(0, "Deployment web would run on the hub's own cluster", "kubectl flotilla wrap NAME -f FILE")
	run(t, "import -f", writeFile(t, "{apiVersion: v1, kind: Service, metadata: {name: a}}")).wants(0, "Nothing here", "kubectl flotilla wrap")
	run(t, "import -f", writeFile(t, upstreamRunner)).wants(0).lacks("wrap")
	for object, why := range map[string]string{
		"apiVersion: cluster.ytsaurus.tech/v1, kind: RemoteDataNodes, metadata: {name: a}":             "starts empty",
		"apiVersion: cluster.ytsaurus.tech/v1, kind: Ytsaurus, metadata: {name: a}":                    "only remote exec nodes",
		"apiVersion: ate.dev/v1alpha1, kind: ActorTemplate, metadata: {name: a}":                       "only worker pools",
		"apiVersion: batch/v1, kind: Job, metadata: {name: a, labels: {kueue.x-k8s.io/queue-name: q}}": "MultiKueue",
	} {
		run(t, "import -f", writeFile(t, "{"+object+"}")).wants(0, "a is left as it is. Flotilla doesn't carry it", why).lacks("wrap")
	}
}
