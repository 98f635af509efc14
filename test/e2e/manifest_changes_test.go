package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

func claim(more string) string {
	return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, ` + more + `}}`
}

func job(image, more string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {backoffLimit: 0,
	  template: {spec: {restartPolicy: Never, containers: [{name: c, image: %s}]}}, %s}}`, image, more)
}

// jobRuns returns a function that counts the Jobs created on a spoke from now on.
func (e *testEnv) jobRuns(spoke string) func() int {
	stop := record[*batchv1.Job](e, e.spoke(spoke), &batchv1.JobList{}, client.InNamespace(e.ns))
	return func() int {
		uids := map[types.UID]bool{}
		for _, version := range stop() {
			uids[version.UID] = true
		}
		return len(uids)
	}
}

func TestAnInvalidObjectChangesNothing(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	const invalid = `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 99999}]}}`
	w := e.applyManifests(divideWeb, configMap("settings", "one"), deployment("web", "v1"), invalid)
	w.awaitProblem(eu1, v1alpha1.ProblemApplyFailed, "Service web", "99999")
	e.Must(check.Equal(e.appliedObjects(eu1), nil))

	e.applyManifests(divideWeb, configMap("settings", "one"), deployment("web", "v1")).awaitReady(shares{eu1: 1})
	pods := e.requireRunningPods(eu1)
	const misspelt = `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavaliable: 1}}`
	e.applyManifests(divideWeb, configMap("settings", "two"), configMap("more", "x"), deployment("web", "v2"), misspelt)
	status := w.awaitProblem(eu1, v1alpha1.ProblemApplyFailed, "PodDisruptionBudget web", "maxUnavaliable")
	e.Must(check.Equal(status.ReadyReplicas, 1), check.Equal(status.UpdatedReplicas, 0), check.Equal(e.runningPods(eu1), pods),
		check.Equal(e.appliedObjects(eu1), []string{"configmap/settings", "deployment.apps/web"}),
		check.Equal(get[corev1.ConfigMap](e, e.spoke(eu1), "settings").Data["key"], "one"))

	// Objects that the refused spec doesn't change are still scaled and repaired.
	e.applyManifests(divideWeb+", replicas: 2", configMap("settings", "one"), deployment("web", "v1"), misspelt).awaitProblem(eu1, v1alpha1.ProblemApplyFailed)
	e.Must(e.spoke(eu1).Delete(e.ctx, get[corev1.ConfigMap](e, e.spoke(eu1), "settings")))
	e.Eventually("it is repaired", func() error {
		return check.Equal(e.appliedObjects(eu1), []string{"configmap/settings", "deployment.apps/web"})
	})
	e.Must(check.Equal(w.get().FleetStatus().UpdatedReplicas, 0))
}

func TestAnImmutableFieldNeedsPermissionToRecreate(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	const spec = divideWeb + ", volumes: Disposable"
	web := deployment("web", "v1")
	w := e.applyManifests(spec, web, claim(""))
	w.awaitReady(shares{eu1: 1})
	// The API server fills in settings for a rolling update, which this strategy forbids.
	web = strings.Replace(web, "spec: {", "spec: {strategy: {type: Recreate}, ", 1)
	e.applyManifests(spec, web, claim("")).awaitReady(shares{eu1: 1})
	before := get[appsv1.Deployment](e, e.spoke(eu1), "web")
	e.Must(check.Equal(before.Spec.Strategy.Type, appsv1.RecreateDeploymentStrategyType))

	e.applyManifests(spec, deployment("web", "v1"), claim("")).awaitReady(shares{eu1: 1})
	e.Must(check.Equal(get[appsv1.Deployment](e, e.spoke(eu1), "web").Spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType))

	web = strings.ReplaceAll(deployment("web", "v1"), "app: web", "app: renamed")
	e.applyManifests(spec, web, claim(""))
	w.awaitProblem(eu1, v1alpha1.ProblemImmutableField, "Deployment web", "spec.selector", v1alpha1.AnnotationRecreate)
	recreate := strings.NewReplacer("metadata: {name:", `metadata: {annotations: {flotilla.dev/recreate: "true"}, name:`)
	e.applyManifests(spec, recreate.Replace(web), recreate.Replace(claim("volumeMode: Block")))
	w.awaitProblem(eu1, v1alpha1.ProblemImmutableField, "PersistentVolumeClaim data", "never deletes")
	e.Must(check.Equal(get[appsv1.Deployment](e, e.spoke(eu1), "web").UID, before.UID))

	e.applyManifests(spec, recreate.Replace(web), claim("")).awaitReady(shares{eu1: 1})
	e.Must(check.Equal(get[appsv1.Deployment](e, e.spoke(eu1), "web").Spec.Selector.MatchLabels["app"], "renamed"))
	// A rollback lacks the annotation, and may ask for a smaller claim.
	e.applyManifests(spec, deployment("web", "v1"), strings.Replace(claim(""), "1Gi", "512Mi", 1)).awaitReady(shares{eu1: 1})
}

func TestPruningAndRemovalWaitForPodsAndKeepClaims(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	const precious = `{apiVersion: v1, kind: ConfigMap, metadata: {name: precious, annotations: {helm.sh/resource-policy: keep}}}`
	e.applyManifests(divideWeb, deployment("web", "v1"), claim("")).awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidSpec,
		"spec.volumes", "persistentvolumeclaim/data")
	const spec = divideWeb + ", volumes: Disposable"
	redis := deployment("redis", "v1")
	w := e.applyManifests(spec, deployment("web", "v1"), redis, claim(""), precious, configMap("old", "x"))
	w.awaitReady(shares{eu1: 1})
	linger := func() (finish func()) {
		var pods corev1.PodList
		e.Must(e.spoke(eu1).List(e.ctx, &pods, client.InNamespace(e.ns), client.MatchingLabels{"app": "web"}))
		pod := &pods.Items[0]
		e.Must(kubelet.Linger(e.ctx, e.spoke(eu1), pod))
		return func() {
			e.Eventually("the pod is stopping", func() error {
				return check.Equal(get[corev1.Pod](e, e.spoke(eu1), pod.Name).DeletionTimestamp != nil, true)
			})
			e.awaitHeartbeats(eu1, 1)
			e.Must(check.Contains(strings.Join(e.appliedObjects(eu1), " "), "configmap/old", "deployment.apps/redis"))
			e.Must(kubelet.Finish(e.ctx, e.spoke(eu1), pod))
		}
	}

	finish := linger()
	e.applyManifests(spec, deployment("web", "v2"), redis, configMap("new", "x"))
	finish()
	kept := []string{"configmap/precious", "persistentvolumeclaim/data"}
	e.Eventually("the ConfigMap is pruned", func() error {
		return check.Equal(e.appliedObjects(eu1), []string{"configmap/new", kept[0], "deployment.apps/redis", "deployment.apps/web", kept[1]})
	})
	w.await("lists what is kept", func(status *v1alpha1.FleetStatus) error {
		return check.Contains(fmt.Sprint(status.KeptObjects), "ConfigMap precious", "PersistentVolumeClaim data")
	})

	e.applyManifests(spec, deployment("web", "v2"), redis, configMap("old", "x")).awaitReady(shares{eu1: 1})
	finish = linger()
	e.Must(e.hub.Delete(e.ctx, w.object()))
	finish()
	e.Eventually("it is gone", func() error { return e.absent(e.hub, "w", w.object()) })
	e.Must(check.Equal(e.appliedObjects(eu1), kept))
	e.Eventually("an event lists what is kept", func() error {
		return check.Contains(e.kubectl("get", "events", "--field-selector", "reason=ObjectsKept"), "eu-1", "PersistentVolumeClaim data")
	})
}

func TestAnAgentKilledInMidApplyLeaksNothing(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	var objects []string
	for i := range 100 {
		objects = append(objects, configMap(fmt.Sprintf("c%03d", i), "x"))
	}
	created, err := e.spoke(eu1).Watch(e.ctx, &corev1.ConfigMapList{}, client.InNamespace(e.ns), client.HasLabels{v1alpha1.LabelBundle})
	e.Must(err)
	defer created.Stop()
	agent := e.fleet.Spoke(eu1).Agent
	e.Cleanup(func() { e.Must(agent.Revive(e.ctx)) })
	w := e.applyManifests(onEU1, objects...)
	e.RepeatUntil("the first is created", func() error {
		select {
		case event := <-created.ResultChan():
			agent.Kill()
			return check.Equal(event.Type, watch.Added)
		default:
			return errors.New("none yet")
		}
	})
	t.Logf("killed after %d of %d objects", len(e.appliedObjects(eu1)), len(objects))

	// The next agent never sees the generation that created those objects.
	e.applyManifests(onEU1, configMap("last", "x"))
	e.Eventually("the hub has updated the Bundle", func() error { return check.Equal(len(w.bundle(eu1).Spec.Objects), 1) })
	applied := w.appliedBundle(eu1)
	applied.Spec.BundleSpec, applied.Spec.Source.Generation = w.bundle(eu1).Spec, w.bundle(eu1).Generation
	e.Must(e.spoke(eu1).Update(e.ctx, applied), agent.DropLease(e.ctx), agent.Start(e.ctx))
	w.awaitReady(shares{eu1: 1})
	e.Eventually("the others are pruned", func() error { return check.Equal(e.appliedObjects(eu1), []string{"configmap/last"}) })

	// Even the loss of the inventory itself leaks nothing.
	e.Must(agent.Stop(), e.spoke(eu1).Delete(e.ctx, applied), e.hub.Delete(e.ctx, w.object()))
	e.Eventually("the Bundle asks for removal", func() error { return check.Equal(w.bundle(eu1).Spec.Remove, true) })
	e.Must(agent.Start(e.ctx))
	e.Eventually("nothing is left", func() error { return check.Equal(e.appliedObjects(eu1), nil) })
	e.awaitLive(eu1)
}

func TestAHookRunsOnceOnEachCluster(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	_, err := e.fleet.Kubectl(e.ctx, "", "flotilla", "wrap", "w", "-f", e.chartPath("podinfo-hpa-hook.yaml"))
	e.Must(check.Contains(fmt.Sprint(err), "shop-podinfo-pre-install", "--hooks=each-cluster"))
	runs := map[string]func() int{}
	for _, spoke := range e.fleet.SpokeNames() {
		runs[spoke] = e.jobRuns(spoke)
	}
	// The second document is the autoscaler, and this test sets the count itself.
	wrapped, _, _ := strings.Cut(e.wrapUpstreamChart("podinfo-hpa-hook.yaml", "--hooks=each-cluster"), "\n---\n")
	w := e.applyWrapped(wrapped)
	w.edit("replicas: 3")
	w.awaitReady(shares{eu1: 1, eu2: 1, us1: 1})

	e.kubectl("delete", "--context", eu1, "job", "shop-podinfo-pre-install")
	e.restart(e.fleet.Spoke(eu1).Agent)
	w.edit("replicas: 6")
	w.awaitReady(shares{eu1: 2, eu2: 2, us1: 2})
	for _, spoke := range slices.Sorted(maps.Keys(runs)) {
		e.Must(check.Equal(runs[spoke](), 1))
	}
}

func TestAJobRunsOnceForEachContent(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	runs := e.jobRuns(eu1)
	const cleanedUp = "ttlSecondsAfterFinished: 0"
	gone := func() {
		e.Eventually("the Job is cleaned up", func() error { return e.absent(e.spoke(eu1), "migrate", &batchv1.Job{}) })
	}
	w := e.applyManifests(onEU1, job("crashing", cleanedUp))
	w.awaitProblem(eu1, v1alpha1.ProblemObjectUnhealthy, "Job migrate", "cleaned up")
	e.applyManifests(onEU1, job("v1", "")).awaitReady(shares{eu1: 1})
	e.applyManifests(onEU1, job("v2", cleanedUp)).awaitReady(shares{eu1: 1})
	gone()
	e.applyManifests(onEU1, job("v2", cleanedUp), configMap("settings", "x")).awaitReady(shares{eu1: 1})
	e.Must(check.Equal(runs(), 3))

	runs = e.jobRuns(eu1)
	w.edit("replicas: 0")
	w.awaitReady(nil)
	w.edit("replicas: 1")
	w.awaitReady(shares{eu1: 1})
	e.Must(check.Equal(runs(), 1))
}

func TestAnUnhealthyObjectHoldsAMove(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	lazy := "lazy-" + e.ns
	for _, spoke := range []string{eu1, eu2} {
		e.applyOn(spoke, `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: `+lazy+`}, provisioner: example.com/none, volumeBindingMode: WaitForFirstConsumer}`)
	}
	objects := []string{deployment("web", "v1"), deployment("redis", "v1"), claim("storageClassName: " + lazy)}
	const spec = "divide: deployment.apps/web, volumes: Disposable, "
	const broken = `overrides: [{clusterNames: [eu-2], patch: {objects: {deployment.apps/redis: {spec: {template: {spec: {containers: [{name: c, image: missing}]}}}}}}}], `
	w := e.applyManifests(spec+broken+onEU1, objects...)
	w.awaitReady(shares{eu1: 1})
	pods := e.requireRunningPods(eu1)

	e.applyManifests(spec+broken+"placement: {clusterNames: [eu-2]}", objects...)
	w.awaitProblem(eu2, v1alpha1.ProblemObjectUnhealthy, "Deployment redis", "ImagePullBackOff")
	w.await("has its pod on eu-2", func(status *v1alpha1.FleetStatus) error { return check.Equal(rowOf(status, eu2).ReadyReplicas, 1) })
	e.awaitHeartbeats(eu1, 1)
	e.Must(check.Equal(e.runningPods(eu1), pods), check.Equal(w.bundle(eu1).Spec.Replicas, 1))
	e.applyManifests(spec+"placement: {clusterNames: [eu-2]}", objects...).awaitReady(shares{eu2: 1})
}

func TestAPinnedWorkloadBlocksADrain(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	const set = `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {selector: {matchLabels: {app: db}},
	  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: v1}]}},
	  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`
	const spec = "divide: statefulset.apps/db, replicas: 2, volumes: Pinned, placement: {clusterNames: [eu-1, eu-2]}"
	w := e.applyManifests(spec, set)
	both := shares{eu1: 1, eu2: 1}
	w.awaitReady(both)
	// The StatefulSet alone would wait for ever for the pod of a bad template.
	e.applyManifests(spec, strings.Replace(set, "image: v1", "image: missing", 1)).await("fails", func(status *v1alpha1.FleetStatus) error {
		return check.Contains(fmt.Sprint(status.Problems), "ImagePullBackOff")
	})
	e.applyManifests(spec, strings.Replace(set, "image: v1", "image: v2", 1)).awaitReady(both)
	pods := e.requireRunningPods(eu1)
	e.Must(check.Equal(slices.Collect(maps.Values(pods)), []string{"v2"}))

	e.drain(eu1)
	status := w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonPinned, eu1, "it is drained", "Disposable")
	e.Must(check.Equal(sharesOf(status), both), check.Equal(e.runningPods(eu1), pods))
	e.awaitSamples(e.fleet.Hub.Controller.MetricsURL, samples{`flotilla_placements{kind="ManifestWorkload",reason="Pinned"}`: 1})
	w.edit("volumes: Disposable")
	w.awaitReady(shares{eu2: 2})
	get[corev1.PersistentVolumeClaim](e, e.spoke(eu1), "data-db-0")
	e.Eventually("an event lists the claim", func() error {
		return check.Contains(e.kubectl("get", "events", "--field-selector", "reason=ObjectsKept"), "PersistentVolumeClaim data-db-0")
	})
}

func TestARecreatedNamespaceGetsItsApplierAgain(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.applyManifests(divideWeb, deployment("web", "v1"), configMap("settings", "x"))
	w.awaitReady(shares{eu1: 1})
	e.kubectl("delete", "--context", eu1, "rolebinding", names.ApplierBinding)
	e.applyManifests(divideWeb, deployment("web", "v1"), configMap("settings", "y")).awaitReady(shares{eu1: 1})

	e.kubectl("delete", "--context", eu1, "namespace", e.ns, "--wait=false")
	e.Eventually("all is back", func() error {
		var ns corev1.Namespace
		if err := e.spoke(eu1).Get(e.ctx, client.ObjectKey{Name: e.ns}, &ns); err != nil || ns.DeletionTimestamp != nil {
			return errors.Join(err, errors.New("the namespace isn't back"))
		}
		return check.Equal(e.appliedObjects(eu1), []string{"configmap/settings", "deployment.apps/web"})
	})
	w.awaitReady(shares{eu1: 1})
}
