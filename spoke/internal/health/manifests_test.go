package health

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/outcome"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// manifest makes an object as the applier's cache would hold it.
func manifest(t *testing.T, apiVersion, kind, rest string) Manifest {
	t.Helper()
	data, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: a, uid: a, generation: 1}, %s}", apiVersion, kind, rest))
	live := &unstructured.Unstructured{}
	if err != nil || live.UnmarshalJSON(data) != nil {
		t.Fatalf("%s: %v", rest, err)
	}
	return Manifest{Manifest: outcome.Manifest{ObjectReference: protocol.ReferenceTo(live), UID: "a", Generation: 1}, Live: cache.TrimManifest(live)}
}

func undivided(objects ...Manifest) Input {
	return Input{
		Spec:    &v1alpha1.BundleSpec{Workload: v1alpha1.WorkloadReference{Kind: v1alpha1.ManifestWorkloadKind}, Replicas: 1},
		Outcome: outcome.Outcome{Done: true}, Manifests: objects, Now: now, FirstSeen: now,
	}
}

func TestHealthOfManifests(t *testing.T) {
	with := func(c Manifest, change func(*Manifest)) Manifest {
		change(&c)
		return c
	}
	pending := manifest(t, "v1", "PersistentVolumeClaim", "status: {phase: Pending}")
	lazy := with(pending, func(c *Manifest) { c.BindsLazily = true })
	const redis = "status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1"
	available := manifest(t, "apps/v1", "Deployment", redis+`, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}]}`)
	for name, c := range map[string]struct {
		object Manifest
		says   string
		atOnce bool
	}{
		"a ConfigMap":       {object: manifest(t, "v1", "ConfigMap", "")},
		"an Ingress":        {object: manifest(t, "networking.k8s.io/v1", "Ingress", "status: {loadBalancer: {}}")},
		"a Deployment":      {object: available},
		"a completed Job":   {object: manifest(t, "batch/v1", "Job", `status: {conditions: [{type: Complete, status: "True"}]}`)},
		"a cleaned-up Job":  {object: Manifest{}},
		"a load balancer":   {object: manifest(t, "v1", "Service", "spec: {type: LoadBalancer, clusterIP: a}, status: {loadBalancer: {ingress: [{ip: b}]}}")},
		"an unused claim":   {object: lazy},
		"a running Job":     {manifest(t, "batch/v1", "Job", `status: {startTime: "2030-01-01T00:00:00Z", active: 1}`), "Job a: it hasn't completed", false},
		"a failed Job":      {manifest(t, "batch/v1", "Job", `status: {conditions: [{type: Failed, status: "True", message: gave up}]}`), "gave up", true},
		"a failed Pod":      {manifest(t, "v1", "Pod", "status: {phase: Failed}"), "it failed", true},
		"no address":        {manifest(t, "v1", "Service", "spec: {type: LoadBalancer, clusterIP: a}"), "no address", false},
		"an unbound claim":  {pending, "not Bound", false},
		"an unready custom": {manifest(t, "a.b/v1", "Widget", `status: {conditions: [{type: Ready, status: "False", message: cold}]}`), "Widget a: cold", false},
		"a lagging cache":   {with(available, func(c *Manifest) { c.Generation = 2 }), "isn't there as applied", false},
		"a broken watch":    {with(available, func(c *Manifest) { c.Live = nil }), "isn't there as applied", false},
		"a claim in use": {with(lazy, func(c *Manifest) {
			c.Live = c.Live.DeepCopy()
			c.Live.SetAnnotations(map[string]string{inspect.AnnotationSelectedNode: "n"})
		}), "not Bound", false},
		"a crash loop that passes for ready": {with(available, func(c *Manifest) {
			c.Pods = []corev1.Pod{pod(t, "p", "", restarted("00:09:50"))}
		}), "CrashLoopBackOff", true},
		"a refused pod": {manifest(t, "apps/v1", "Deployment", `status: {conditions: [{type: ReplicaFailure, status: "True", message: exceeded quota}]}`), "exceeded quota", true},
	} {
		in := undivided(c.object)
		early, _ := State(in)
		in.FirstSeen = now.Add(-time.Minute)
		late, _ := State(in)
		healthy := c.says == ""
		if early.Ready != healthy || (early.ReadyReplicas == 1) != healthy || (early.UnhealthyObjects == 0) != healthy || (len(early.Problems) > 0) != c.atOnce {
			t.Errorf("%s, just applied: %+v", name, early)
		}
		if (len(late.Problems) == 0) != healthy || !strings.Contains(fmt.Sprint(late.Problems), c.says) {
			t.Errorf("%s: problems %v, want %q", name, late.Problems, c.says)
		}
	}
}

func TestAScaleTargetIsReadyOnlyOnItsCurrentTemplate(t *testing.T) {
	asSet := func(in *Input, revision string, strategy appsv1.StatefulSetUpdateStrategyType) {
		in.Deployment, in.StatefulSet = nil, &appsv1.StatefulSet{
			ObjectMeta: metav1.ObjectMeta{UID: "d"}, Spec: appsv1.StatefulSetSpec{UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: strategy}},
			Status: appsv1.StatefulSetStatus{ObservedGeneration: 2, UpdateRevision: "new", AvailableReplicas: 1},
		}
		in.Pods[0].Labels = map[string]string{appsv1.StatefulSetRevisionLabel: revision}
	}
	for name, c := range map[string]struct {
		change  func(*Input)
		ready   bool
		updated int32
		problem string
	}{
		"a Deployment":          {func(*Input) {}, true, 1, ""},
		"yet to be observed":    {func(in *Input) { in.Deployment.Status.ObservedGeneration = 1 }, false, 0, ""},
		"an old pod in view":    {func(in *Input) { in.Deployment.Status.Replicas = 2 }, false, 0, ""},
		"a lagging pod cache":   {func(in *Input) { in.Deployment.Status.AvailableReplicas = 0 }, false, 1, ""},
		"a refused revision":    {func(in *Input) { in.Outcome = outcome.Outcome{} }, false, 0, ""},
		"paused":                {func(in *Input) { in.Deployment.Spec.Paused, in.Deployment.Status.UpdatedReplicas = true, 0 }, false, 0, v1alpha1.ProblemUpdateHeld},
		"a StatefulSet":         {func(in *Input) { asSet(in, "new", "") }, true, 1, ""},
		"its old pod":           {func(in *Input) { asSet(in, "old", "") }, false, 0, ""},
		"its old pod, OnDelete": {func(in *Input) { asSet(in, "old", appsv1.OnDeleteStatefulSetStrategyType) }, false, 0, v1alpha1.ProblemUpdateHeld},
	} {
		in := input(1, pod(t, "a", "", ready))
		in.Spec = undivided().Spec
		in.Spec.ScaleTarget = &v1alpha1.ObjectReference{}
		in.Deployment.Status = appsv1.DeploymentStatus{ObservedGeneration: 2, Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}
		c.change(&in)
		got, _ := State(in)
		var problem string
		if len(got.Problems) > 0 {
			problem = got.Problems[0].Reason
		}
		if got.Ready != c.ready || got.UpdatedReplicas != c.updated || got.ReadyReplicas != 1 || problem != c.problem {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
