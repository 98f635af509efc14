package engine

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

func substrateServes(version, fields string) v1alpha1.ClusterReport {
	api := &v1alpha1.WorkerPoolAPI{Version: version, Fields: strings.Fields("replicas template template.resources " + fields)}
	return v1alpha1.ClusterReport{Protocol: 2, NativeWorkerPools: true, WorkerPoolAPI: api}
}

var poolClusters = map[string]v1alpha1.ClusterReport{
	"bare":      {Protocol: 2},
	"old-bare":  {},
	"old-agent": {NativeWorkerPools: true},
	"first":     substrateServes("v1alpha1", "ateomImage sandboxClass sandboxConfigName"),
	"second":    substrateServes("v1alpha1", "workerImage sandboxClass"),
	"third":     substrateServes("v1", "workerImage sandboxClasses sandboxClasses.name sandboxClasses.configRef template.labels"),
}

// poolSnapshot gathers a WorkerPool for poolClusters. forms has the form that the pool already has on some clusters.
func poolSnapshot(t *testing.T, spec string, forms map[string]v1alpha1.Form) *Snapshot {
	t.Helper()
	var pool v1alpha1.WorkerPool
	if err := yaml.UnmarshalStrict([]byte(`{metadata: {namespace: team, name: w}, spec: {sandboxClass: gvisor, `+spec+`}}`), &pool); err != nil {
		t.Fatal(err)
	}
	remoteClusters, bundles := map[string]*v1alpha1.RemoteCluster{}, map[string]*v1alpha1.Bundle{}
	for name, report := range poolClusters {
		rc := &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
		rc.Spec.PrivilegedNamespaces, rc.Status.ClusterReport = &metav1.LabelSelector{}, report
		remoteClusters[name] = rc
	}
	for name, form := range forms {
		bundles[name] = &v1alpha1.Bundle{}
		bundles[name].Spec.Form = form
	}
	kind, _ := kinds.Named("WorkerPool")
	snapshot, err := New().Gather(t.Context(), &memoryReader{}, Request{Kind: kind, Workload: &pool, Fleet: NewFleet(remoteClusters), Bundles: bundles})
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func TestAPoolGoesOnlyWhereItCanBeExpressed(t *testing.T) {
	const none, unseen, old = "isn't installed", "too old to see it", "too old for this pool"
	for spec, want := range map[string]map[string]string{
		`ateomImage: a`:  {},
		`workerImage: a`: {"bare": none, "old-bare": unseen, "old-agent": old},
		`ateomImage: a, sandboxClasses: [{name: microvm, configRef: {name: c}}]`: {"second": "has no spec.sandboxConfigName (or configRef)"},
		`ateomImage: a, template: {labels: {a: b}}`:                              {"old-agent": old, "first": "spec.template.labels", "second": "spec.template.labels"},
	} {
		snapshot := poolSnapshot(t, spec, nil)
		refusals := newAdmission(snapshot, &plan.Policy{}).Refusals(snapshot.Current.ID)
		for cluster := range poolClusters {
			if got := refusals[cluster]; !strings.Contains(got.Why, want[cluster]) || want[cluster] == "" && got.Why != "" || got.Forbids {
				t.Errorf("{%s} on %s: got %+v, want %q", spec, cluster, got, want[cluster])
			}
		}
	}
}

func TestWorkerImageEndsTheDeploymentForm(t *testing.T) {
	snapshot := poolSnapshot(t, `workerImage: a`, map[string]v1alpha1.Form{"bare": v1alpha1.FormDeployment, "third": v1alpha1.FormDeployment})
	refusals := newAdmission(snapshot, &plan.Policy{}).Refusals(snapshot.Current.ID)
	for cluster := range poolClusters {
		if got := refusals[cluster]; got.Forbids != (cluster == "bare") {
			t.Errorf("%s: got %+v", cluster, got)
		}
	}
	for cluster, want := range map[string]string{"third": `"ate.dev/v1"`, "bare": `"ate.dev/v1alpha1"`} {
		if rendered, err := snapshot.Render(cluster, snapshot.Current.ID); err != nil || !strings.Contains(string(rendered.Objects[0].Raw), want) {
			t.Errorf("%s gets %s, %v", cluster, rendered.Objects, err)
		}
	}
}

func TestEachRevisionOfAPoolIsJudgedByItsOwnNeeds(t *testing.T) {
	earlier, snapshot := poolSnapshot(t, `workerImage: a`, nil).Current, poolSnapshot(t, `ateomImage: a`, nil)
	data, err := earlier.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	snapshot.History = History{{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1alpha1.LabelRevision: earlier.ID}}, Data: runtime.RawExtension{Raw: data}}}
	admission := newAdmission(snapshot, &plan.Policy{})
	if before, now := admission.Refusals(earlier.ID), admission.Refusals(snapshot.Current.ID); before["bare"].Why == "" || before["third"].Why != "" || len(now) > 0 {
		t.Errorf("the earlier revision is refused by %v, and the current one by %v", before, now)
	}
}

// The values are those that release 1 gives for the same pool.
func TestAPoolOfRelease1IsRenderedAsBefore(t *testing.T) {
	const (
		id                       = "0e425a5beb"
		nativeInputs, bareInputs = "97e3b033d18854c1", "f6071195864a4009"
		native                   = `{"apiVersion":"ate.dev/v1alpha1","kind":"WorkerPool","metadata":{"labels":{"app.kubernetes.io/managed-by":"flotilla","flotilla.dev/bundle":"workerpool-w-e528587c486e7e866b85","flotilla.dev/kind":"WorkerPool","flotilla.dev/name":"w"},"name":"w","namespace":"team"},"spec":{"ateomImage":"a","sandboxClass":"gvisor","sandboxConfigName":"c","template":{"resources":{"requests":{"cpu":"100m"}}}}}`
		delegate                 = `{"containers":[{"image":"a","name":"ateom","resources":{"requests":{"cpu":"100m"}}}]}`
	)
	snapshot := poolSnapshot(t, `ateomImage: a, sandboxConfigName: c, template: {resources: {requests: {cpu: 100m}}}`, map[string]v1alpha1.Form{"third": v1alpha1.FormDeployment})
	if snapshot.Current.ID != id {
		t.Errorf("the revision is %s", snapshot.Current.ID)
	}
	for cluster, inputs := range map[string]string{"old-agent": nativeInputs, "first": nativeInputs, "bare": bareInputs, "third": bareInputs} {
		rendered, err := snapshot.Render(cluster, snapshot.Current.ID)
		if needs := protocol.Min(&v1alpha1.BundleSpec{Rendered: rendered}); err != nil || rendered.ClusterInputs != inputs || needs != 0 {
			t.Fatalf("%s: inputs %s, minProtocol %d, %v", cluster, rendered.ClusterInputs, needs, err)
		}
		if d := rendered.Observe.Delegate; inputs == nativeInputs &&
			(string(rendered.Objects[0].Raw) != native || d.Deployment != "w-deployment" || string(d.PodSpec.Raw) != delegate) {
			t.Errorf("%s gets %s, observed by %s", cluster, rendered.Objects[0].Raw, d.PodSpec.Raw)
		}
	}
}

func TestAnUpdateStrategyGoesOnlyWhereItIsKept(t *testing.T) {
	const native, old = "a native pool can't take spec.updateStrategy", "too old for this spec.updateStrategy"
	for strategy, want := range map[string]map[string]string{
		`maxSurge: 2`:        {"bare": "", "old-bare": "", "first": native, "old-agent": native},
		`maxUnavailable: 0`:  {"bare": "", "old-bare": old},
		`type: Recreate`:     {"bare": "", "old-bare": old},
		`minReadySeconds: 5`: {"bare": "", "old-bare": old},
	} {
		snapshot := poolSnapshot(t, `ateomImage: a, updateStrategy: {`+strategy+`}`, nil)
		refusals := newAdmission(snapshot, &plan.Policy{}).Refusals(snapshot.Current.ID)
		for cluster, why := range want {
			if got := refusals[cluster].Why; !strings.Contains(got, why) || why == "" && got != "" {
				t.Errorf("{%s} on %s: got %q, want %q", strategy, cluster, got, why)
			}
		}
	}
}
