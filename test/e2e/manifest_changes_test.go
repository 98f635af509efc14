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
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
)

func claim(more string) string {
	return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, ` + more + `}}`
}

func job(image, more string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {backoffLimit: 0,
	  template: {spec: {restartPolicy: Never, containers: [{name: c, image: %s}]}}, %s}}`, image, more)
}

// jobRuns returns a function that counts the Jobs created on a spoke from now on.
func (s *story) jobRuns(spoke string) func() int {
	stop := record[*batchv1.Job](s, s.spoke(spoke), &batchv1.JobList{}, client.InNamespace(s.ns))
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
	s := begin(t)
	const invalid = `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 99999}]}}`
	w := s.carry(divideWeb, configMap("settings", "one"), deployment("web", "v1"), invalid)
	w.awaitProblem(eu1, v1alpha1.ProblemApplyFailed, "Service web", "99999")
	s.must(equal(s.carriedOn(eu1), nil))

	s.carry(divideWeb, configMap("settings", "one"), deployment("web", "v1")).awaitReady(shares{eu1: 1})
	pods := s.running(eu1)
	const misspelt = `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavaliable: 1}}`
	s.carry(divideWeb, configMap("settings", "two"), configMap("more", "x"), deployment("web", "v2"), misspelt)
	status := w.awaitProblem(eu1, v1alpha1.ProblemApplyFailed, "PodDisruptionBudget web", "maxUnavaliable")
	s.must(errors.Join(equal(status.ReadyReplicas, 1), equal(status.UpdatedReplicas, 0), equal(s.running(eu1), pods),
		equal(s.carriedOn(eu1), []string{"configmap/settings", "deployment.apps/web"}),
		equal(get[corev1.ConfigMap](s, s.spoke(eu1), "settings").Data["key"], "one")))

	// What the refused order doesn't touch is still scaled and repaired.
	s.carry(divideWeb+", replicas: 2", configMap("settings", "one"), deployment("web", "v1"), misspelt).awaitProblem(eu1, v1alpha1.ProblemApplyFailed)
	s.must(s.spoke(eu1).Delete(s.ctx, get[corev1.ConfigMap](s, s.spoke(eu1), "settings")))
	s.eventually("it is repaired", func() error { return equal(s.carriedOn(eu1), []string{"configmap/settings", "deployment.apps/web"}) })
	s.must(equal(w.get().FleetStatus().UpdatedReplicas, 0))
}

func TestAnImmutableFieldNeedsLeaveToRecreate(t *testing.T) {
	t.Parallel()
	s := begin(t)
	const spec = divideWeb + ", volumes: Disposable"
	web := deployment("web", "v1")
	w := s.carry(spec, web, claim(""))
	w.awaitReady(shares{eu1: 1})
	// The API server fills in settings for a rolling update, which this strategy forbids.
	web = strings.Replace(web, "spec: {", "spec: {strategy: {type: Recreate}, ", 1)
	s.carry(spec, web, claim("")).awaitReady(shares{eu1: 1})
	before := get[appsv1.Deployment](s, s.spoke(eu1), "web")
	s.must(equal(before.Spec.Strategy.Type, appsv1.RecreateDeploymentStrategyType))

	s.carry(spec, deployment("web", "v1"), claim("")).awaitReady(shares{eu1: 1})
	s.must(equal(get[appsv1.Deployment](s, s.spoke(eu1), "web").Spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType))

	web = strings.ReplaceAll(deployment("web", "v1"), "app: web", "app: renamed")
	s.carry(spec, web, claim(""))
	w.awaitProblem(eu1, v1alpha1.ProblemImmutableField, "Deployment web", "spec.selector", v1alpha1.AnnotationRecreate)
	recreate := strings.NewReplacer("metadata: {name:", `metadata: {annotations: {flotilla.dev/recreate: "true"}, name:`)
	s.carry(spec, recreate.Replace(web), recreate.Replace(claim("volumeMode: Block")))
	w.awaitProblem(eu1, v1alpha1.ProblemImmutableField, "PersistentVolumeClaim data", "never deletes")
	s.must(equal(get[appsv1.Deployment](s, s.spoke(eu1), "web").UID, before.UID))

	s.carry(spec, recreate.Replace(web), claim("")).awaitReady(shares{eu1: 1})
	s.must(equal(get[appsv1.Deployment](s, s.spoke(eu1), "web").Spec.Selector.MatchLabels["app"], "renamed"))
	// A rollback lacks the annotation, and may ask for a smaller claim.
	s.carry(spec, deployment("web", "v1"), strings.Replace(claim(""), "1Gi", "512Mi", 1)).awaitReady(shares{eu1: 1})
}

func TestARemovedServiceAccountNameStaysRemoved(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.carry(divideWeb, runnerAccount, deployment("web", "v1", "serviceAccountName: runner")).awaitReady(shares{eu1: 1})
	s.carry(divideWeb, runnerAccount, deployment("web", "v1")).awaitReady(shares{eu1: 1})
	s.must(equal(get[appsv1.Deployment](s, s.spoke(eu1), "web").Spec.Template.Spec.ServiceAccountName, ""))
}

func TestPruningAndRemovalWaitForPodsAndKeepClaims(t *testing.T) {
	t.Parallel()
	s := begin(t)
	const precious = `{apiVersion: v1, kind: ConfigMap, metadata: {name: precious, annotations: {helm.sh/resource-policy: keep}}}`
	s.carry(divideWeb, deployment("web", "v1"), claim("")).awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidSpec,
		"spec.volumes", "persistentvolumeclaim/data")
	const spec = divideWeb + ", volumes: Disposable"
	redis := deployment("redis", "v1")
	w := s.carry(spec, deployment("web", "v1"), redis, claim(""), precious, configMap("old", "x"))
	w.awaitReady(shares{eu1: 1})
	linger := func() (finish func()) {
		var pods corev1.PodList
		s.must(s.spoke(eu1).List(s.ctx, &pods, client.InNamespace(s.ns), client.MatchingLabels{"app": "web"}))
		pod := &pods.Items[0]
		s.must(kubelet.Linger(s.ctx, s.spoke(eu1), pod))
		return func() {
			s.eventually("the pod is stopping", func() error { return equal(get[corev1.Pod](s, s.spoke(eu1), pod.Name).DeletionTimestamp != nil, true) })
			s.awaitBeats(eu1, 1)
			s.must(contains(strings.Join(s.carriedOn(eu1), " "), "configmap/old", "deployment.apps/redis"))
			s.must(kubelet.Finish(s.ctx, s.spoke(eu1), pod))
		}
	}

	finish := linger()
	s.carry(spec, deployment("web", "v2"), redis, configMap("new", "x"))
	finish()
	kept := []string{"configmap/precious", "persistentvolumeclaim/data"}
	s.eventually("the ConfigMap is pruned", func() error {
		return equal(s.carriedOn(eu1), []string{"configmap/new", kept[0], "deployment.apps/redis", "deployment.apps/web", kept[1]})
	})
	w.await("lists what is kept", func(status *v1alpha1.FleetStatus) error {
		return contains(fmt.Sprint(status.KeptObjects), "ConfigMap precious", "PersistentVolumeClaim data")
	})

	s.carry(spec, deployment("web", "v2"), redis, configMap("old", "x")).awaitReady(shares{eu1: 1})
	finish = linger()
	s.must(s.hub.Delete(s.ctx, w.object()))
	finish()
	s.eventually("it is gone", func() error { return s.absent(s.hub, "w", w.object()) })
	s.must(equal(s.carriedOn(eu1), kept))
	s.eventually("an event lists what is kept", func() error {
		return contains(s.kubectl("get", "events", "--field-selector", "reason=ObjectsKept"), "eu-1", "PersistentVolumeClaim data")
	})
}

func TestAnAgentKilledInMidApplyLeaksNothing(t *testing.T) {
	s := begin(t)
	var objects []string
	for i := range 100 {
		objects = append(objects, configMap(fmt.Sprintf("c%03d", i), "x"))
	}
	created, err := s.spoke(eu1).Watch(s.ctx, &corev1.ConfigMapList{}, client.InNamespace(s.ns), client.HasLabels{v1alpha1.LabelBundle})
	s.must(err)
	defer created.Stop()
	agent := s.fleet.Spoke(eu1).Agent
	s.Cleanup(func() { s.must(agent.Revive(s.ctx)) })
	w := s.carry(onEU1, objects...)
	s.eventually("the first is created", func() error {
		select {
		case event := <-created.ResultChan():
			agent.Kill()
			return equal(event.Type, watch.Added)
		default:
			return errors.New("none yet")
		}
	})
	t.Logf("killed after %d of %d objects", len(s.carriedOn(eu1)), len(objects))

	// The next agent never sees the order that made them.
	s.carry(onEU1, configMap("last", "x"))
	s.eventually("the hub has ordered that", func() error { return equal(len(w.bundle(eu1).Spec.Objects), 1) })
	applied := w.applied(eu1)
	applied.Spec.BundleSpec, applied.Spec.Source.Generation = w.bundle(eu1).Spec, w.bundle(eu1).Generation
	s.must(errors.Join(s.spoke(eu1).Update(s.ctx, applied), agent.DropLease(s.ctx), agent.Start(s.ctx)))
	w.awaitReady(shares{eu1: 1})
	s.eventually("the others are pruned", func() error { return equal(s.carriedOn(eu1), []string{"configmap/last"}) })

	// Even the loss of the inventory itself leaks nothing.
	s.must(errors.Join(agent.Stop(), s.spoke(eu1).Delete(s.ctx, applied), s.hub.Delete(s.ctx, w.object())))
	s.eventually("the removal is ordered", func() error { return equal(w.bundle(eu1).Spec.Remove, true) })
	s.must(agent.Start(s.ctx))
	s.eventually("nothing is left", func() error { return equal(s.carriedOn(eu1), nil) })
	s.awaitLive(eu1)
}

func TestAHookRunsOnceOnEachCluster(t *testing.T) {
	s := begin(t)
	_, err := s.fleet.Kubectl(s.ctx, "", "flotilla", "wrap", "w", "-f", s.chartPath("podinfo-hpa-hook.yaml"))
	s.must(contains(fmt.Sprint(err), "shop-podinfo-pre-install", "--hooks=each-cluster"))
	runs := map[string]func() int{}
	for _, spoke := range shared.SpokeNames() {
		runs[spoke] = s.jobRuns(spoke)
	}
	w := s.install(s.chart("podinfo-hpa-hook.yaml", "--hooks=each-cluster"))
	w.edit("replicas: 3")
	w.awaitReady(shares{eu1: 1, eu2: 1, us1: 1})

	s.kubectl("delete", "--context", eu1, "job", "shop-podinfo-pre-install")
	s.restart(s.fleet.Spoke(eu1).Agent)
	w.edit("replicas: 6")
	w.awaitReady(shares{eu1: 2, eu2: 2, us1: 2})
	for _, spoke := range slices.Sorted(maps.Keys(runs)) {
		s.must(equal(runs[spoke](), 1))
	}
}

func TestAJobRunsOnceForEachContent(t *testing.T) {
	t.Parallel()
	s := begin(t)
	runs := s.jobRuns(eu1)
	const cleanedUp = "ttlSecondsAfterFinished: 0"
	gone := func() {
		s.eventually("the Job is cleaned up", func() error { return s.absent(s.spoke(eu1), "migrate", &batchv1.Job{}) })
	}
	w := s.carry(onEU1, job("crashing", cleanedUp))
	w.awaitProblem(eu1, v1alpha1.ProblemObjectUnhealthy, "Job migrate", "cleaned up")
	s.carry(onEU1, job("v1", "")).awaitReady(shares{eu1: 1})
	s.carry(onEU1, job("v2", cleanedUp)).awaitReady(shares{eu1: 1})
	gone()
	s.carry(onEU1, job("v2", cleanedUp), configMap("settings", "x")).awaitReady(shares{eu1: 1})
	s.must(equal(runs(), 3))

	runs = s.jobRuns(eu1)
	w.edit("replicas: 0")
	w.awaitReady(nil)
	w.edit("replicas: 1")
	w.awaitReady(shares{eu1: 1})
	s.must(equal(runs(), 1))
}

func TestAnUnhealthyObjectHoldsAMove(t *testing.T) {
	t.Parallel()
	s := begin(t)
	lazy := "lazy-" + s.ns
	for _, spoke := range []string{eu1, eu2} {
		s.applyOn(spoke, `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: `+lazy+`}, provisioner: example.com/none, volumeBindingMode: WaitForFirstConsumer}`)
	}
	objects := []string{deployment("web", "v1"), deployment("redis", "v1"), claim("storageClassName: " + lazy)}
	const spec = "divide: deployment.apps/web, volumes: Disposable, "
	const broken = `overrides: [{clusterNames: [eu-2], patch: {objects: {deployment.apps/redis: {spec: {template: {spec: {containers: [{name: c, image: missing}]}}}}}}}], `
	w := s.carry(spec+broken+onEU1, objects...)
	w.awaitReady(shares{eu1: 1})
	pods := s.running(eu1)

	s.carry(spec+broken+"placement: {clusterNames: [eu-2]}", objects...)
	w.awaitProblem(eu2, v1alpha1.ProblemObjectUnhealthy, "Deployment redis", "ImagePullBackOff")
	w.await("has its pod on eu-2", func(status *v1alpha1.FleetStatus) error { return equal(rowOf(status, eu2).ReadyReplicas, 1) })
	s.awaitBeats(eu1, 1)
	s.must(errors.Join(equal(s.running(eu1), pods), equal(w.bundle(eu1).Spec.Replicas, 1)))
	s.carry(spec+"placement: {clusterNames: [eu-2]}", objects...).awaitReady(shares{eu2: 1})
}

func TestAPinnedWorkloadBlocksADrain(t *testing.T) {
	s := begin(t)
	const set = `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {selector: {matchLabels: {app: db}},
	  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: v1}]}},
	  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`
	const spec = "divide: statefulset.apps/db, replicas: 2, volumes: Pinned, placement: {clusterNames: [eu-1, eu-2]}"
	w := s.carry(spec, set)
	both := shares{eu1: 1, eu2: 1}
	w.awaitReady(both)
	// The StatefulSet alone would wait for ever for the pod of a bad template.
	s.carry(spec, strings.Replace(set, "image: v1", "image: missing", 1)).await("fails", func(status *v1alpha1.FleetStatus) error {
		return contains(fmt.Sprint(status.Problems), "ImagePullBackOff")
	})
	s.carry(spec, strings.Replace(set, "image: v1", "image: v2", 1)).awaitReady(both)
	pods := s.running(eu1)
	s.must(equal(slices.Collect(maps.Values(pods)), []string{"v2"}))

	s.drain(eu1)
	status := w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonPinned, eu1, "it is drained", "Disposable")
	s.must(errors.Join(equal(sharesOf(status), both), equal(s.running(eu1), pods)))
	s.awaitSamples(s.fleet.Hub.Controller.MetricsURL, samples{`flotilla_placements{kind="ManifestWorkload",reason="Pinned"}`: 1})
	w.edit("volumes: Disposable")
	w.awaitReady(shares{eu2: 2})
	get[corev1.PersistentVolumeClaim](s, s.spoke(eu1), "data-db-0")
	s.eventually("an event lists the claim", func() error {
		return contains(s.kubectl("get", "events", "--field-selector", "reason=ObjectsKept"), "PersistentVolumeClaim data-db-0")
	})
}

func TestARecreatedNamespaceGetsItsApplierAgain(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.carry(divideWeb, deployment("web", "v1"), configMap("settings", "x"))
	w.awaitReady(shares{eu1: 1})
	s.kubectl("delete", "--context", eu1, "rolebinding", names.ApplierBinding)
	s.carry(divideWeb, deployment("web", "v1"), configMap("settings", "y")).awaitReady(shares{eu1: 1})

	s.kubectl("delete", "--context", eu1, "namespace", s.ns, "--wait=false")
	s.eventually("all is back", func() error {
		var ns corev1.Namespace
		if err := s.spoke(eu1).Get(s.ctx, client.ObjectKey{Name: s.ns}, &ns); err != nil || ns.DeletionTimestamp != nil {
			return errors.Join(err, errors.New("the namespace isn't back"))
		}
		return equal(s.carriedOn(eu1), []string{"configmap/settings", "deployment.apps/web"})
	})
	w.awaitReady(shares{eu1: 1})
}
