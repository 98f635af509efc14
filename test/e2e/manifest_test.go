package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/manifests"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

const divideWeb = "divide: deployment.apps/web, " + onEU1

// manifestWorkloadYAML returns a ManifestWorkload. spec is written as for create, and each object as a YAML flow map.
func (e *testEnv) manifestWorkloadYAML(name, spec string, objects ...string) string {
	e.Helper()
	entries := make([]string, len(objects))
	for i, text := range objects {
		object := &unstructured.Unstructured{}
		e.Must(yaml.Unmarshal([]byte(text), &object.Object))
		entries[i] = fmt.Sprintf("%q: %s", manifests.Key(object), text)
	}
	return fmt.Sprintf("{kind: ManifestWorkload, metadata: {name: %s}, spec: {objects: {%s}, %s}}", name, strings.Join(entries, ", "), spec)
}

// applyManifests applies a ManifestWorkload named w.
func (e *testEnv) applyManifests(spec string, objects ...string) workload {
	e.Helper()
	e.apply(e.manifestWorkloadYAML("w", spec, objects...))
	return e.workload(v1alpha1.ManifestWorkloadKind, "w")
}

// deployment returns a Deployment with a pod of that image. more goes into the pod's spec.
func deployment(name, image string, more ...string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[1]s}},
	  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: c, image: %q}], %s}}}}`, name, image, strings.Join(more, ", "))
}

func configMap(name, value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %q}}`, name, value)
}

// wrapUpstreamChart returns one of the upstream charts' outputs, wrapped for the test's namespace.
func (e *testEnv) wrapUpstreamChart(file string, flags ...string) string {
	e.Helper()
	return e.kubectl(append([]string{"flotilla", "wrap", "w", "-f", e.chartPath(file)}, flags...)...)
}

func (e *testEnv) chartPath(file string) string {
	upstream := os.Getenv("FLOTILLA_UPSTREAM")
	if upstream == "" {
		e.Skip("FLOTILLA_UPSTREAM names no folder of upstream samples")
	}
	return filepath.Join(upstream, "charts", file)
}

func (e *testEnv) applyWrapped(wrapped string) workload {
	e.Helper()
	e.kubectlWithInput(wrapped, "apply")
	return e.workload(v1alpha1.ManifestWorkloadKind, "w")
}

// appliedObjects lists what the test's workloads have on a spoke, as "kubectl get -o name" prints it.
func (e *testEnv) appliedObjects(spoke string) []string {
	e.Helper()
	found := strings.Fields(e.kubectl("get", "--context", spoke, "-o", "name", "-l", v1alpha1.LabelBundle,
		"deployments,statefulsets,daemonsets,jobs,services,configmaps,secrets,serviceaccounts,roles,rolebindings,pvc,pdb,ingresses"))
	slices.Sort(found)
	return found
}

// runningPods identifies the pods in the test's namespace on a spoke that aren't stopping.
func (e *testEnv) runningPods(spoke string, opts ...client.ListOption) map[types.UID]string {
	e.Helper()
	var pods corev1.PodList
	e.Must(e.spoke(spoke).List(e.ctx, &pods, append(opts, client.InNamespace(e.ns))...))
	uids := map[types.UID]string{}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			uids[pod.UID] = pod.Spec.Containers[0].Image
		}
	}
	return uids
}

// requireRunningPods is runningPods where there must be some.
func (e *testEnv) requireRunningPods(spoke string) map[types.UID]string {
	e.Helper()
	pods := e.runningPods(spoke)
	if len(pods) == 0 {
		e.Fatalf("no pods run on %s", spoke)
	}
	return pods
}

func (w workload) appliedBundle(spoke string) *v1alpha1.AppliedBundle {
	w.env.Helper()
	applied := &v1alpha1.AppliedBundle{}
	w.env.Must(w.env.spoke(spoke).Get(w.env.ctx, client.ObjectKey{Namespace: names.AgentNamespace, Name: names.Bundle(w.ref())}, applied))
	return applied
}

func TestRealChartsScaleRollOutFailOverAndGo(t *testing.T) {
	runner := newExclusiveEnv(t, silenceQueue)
	shop := runner.newNamespace()
	const failover = "placement: {failover: {afterSeconds: 1}}"
	runnerChart, shopChart := runner.wrapUpstreamChart("gitlab-runner.yaml"), shop.wrapUpstreamChart("podinfo.yaml", "--divide", "deployment/shop-podinfo")
	all := []workload{runner.applyWrapped(runnerChart), shop.applyWrapped(shopChart)}
	await := func(want shares) {
		for _, w := range all {
			w.awaitReady(want)
		}
	}
	await(shares{eu1: 1, eu2: 1, us1: 1})
	runner.Must(check.Equal(runner.appliedObjects(us1), []string{
		"configmap/ci-gitlab-runner", "deployment.apps/ci-gitlab-runner", "role.rbac.authorization.k8s.io/ci-gitlab-runner",
		"rolebinding.rbac.authorization.k8s.io/ci-gitlab-runner", "secret/ci-gitlab-runner", "service/ci-gitlab-runner", "serviceaccount/ci-gitlab-runner",
	}))
	runner.Must(
		check.Equal(string(get[corev1.Secret](runner, runner.spoke(us1), "ci-gitlab-runner").Data["runner-token"]), "glrt-not-a-real-token"),
		check.Equal(all[0].get().FleetStatus().Selector, "app=ci-gitlab-runner"),
		check.Equal(len(get[appsv1.Deployment](shop, shop.spoke(us1), "shop-podinfo").Spec.Template.Labels), 1))

	for _, w := range all {
		w.env.kubectl("scale", "manifestworkload/w", "--replicas=6")
		w.edit(failover)
	}
	await(shares{eu1: 2, eu2: 2, us1: 2})
	redis := client.MatchingLabels{"app": "shop-podinfo-redis"}
	redisPods := shop.runningPods(eu2, redis)
	shop.Must(check.Equal(len(redisPods), 1))

	six := strings.NewReplacer("replicas: 3", "replicas: 6", "v18.9.0", "v18.9.1", "podinfo:6.14.1", "podinfo:6.14.2")
	runner.applyWrapped(six.Replace(runnerChart))
	shop.applyWrapped(six.Replace(shopChart))
	await(shares{eu1: 2, eu2: 2, us1: 2})
	for _, image := range runner.requireRunningPods(us1) {
		runner.Must(check.Contains(image, "v18.9.1"))
	}

	runner.cut(eu1)
	for _, w := range all {
		w.await("has failed over", func(status *v1alpha1.FleetStatus) error {
			return errors.Join(check.Equal(rowOf(status, eu1).State, v1alpha1.ShareSilent), check.Equal(status.ReadyReplicas, 6))
		})
	}
	runner.heal(eu1)
	await(shares{eu1: 2, eu2: 2, us1: 2})
	shop.Must(check.Equal(shop.runningPods(eu2, redis), redisPods))

	for _, w := range all {
		w.delete()
		for _, spoke := range runner.fleet.SpokeNames() {
			w.env.Must(check.Equal(w.env.appliedObjects(spoke), nil), check.Equal(w.env.runningPods(spoke), nil))
		}
	}
}

func TestOverridesPatchCarriedObjectsAndUndoRestoresThem(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	const spec = `divide: deployment.apps/web, replicas: 2, placement: {clusterNames: [eu-1, us-1]}, secrets: [token], overrides: [{clusterNames: [us-1],
	  patch: {objects: {deployment.apps/web: {spec: {template: {spec: {containers: [{name: c, env: [{name: REGION, value: us}]}]}}}}}}}]`
	w := e.applyManifests(spec, deployment("web", "v1"), configMap("settings", "one"))
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonMissingInput, "token", "spec.secrets")
	const metadata = `labels: {flotilla.dev/propagate: "true", team: a}, annotations: {helm.sh/resource-policy: keep}`
	e.applySecret("token", metadata, "one")
	both := shares{eu1: 1, us1: 1}
	first := w.awaitReady(both).Revision
	container := func(spoke string) corev1.Container {
		return get[appsv1.Deployment](e, e.spoke(spoke), "web").Spec.Template.Spec.Containers[0]
	}
	e.Must(check.Equal(container(eu1).Env, nil), check.Equal(container(us1).Env[0].Value, "us"), check.Equal(container(us1).Image, "v1"))
	labels := get[corev1.Secret](e, e.spoke(us1), "token").Labels
	e.Must(check.Equal(labels["team"], "a"), check.Equal(labels[v1alpha1.LabelPropagate], ""))
	pods := e.requireRunningPods(us1)

	e.applyManifests(spec, deployment("web", "v1"), configMap("settings", "two"))
	e.Must(check.Equal(w.awaitReady(both).Revision != first, true))
	e.Must(check.Equal(get[corev1.ConfigMap](e, e.spoke(us1), "settings").Data["key"], "two"))
	e.kubectl("flotilla", "rollout", "undo", "manifestworkload/w")
	e.Must(check.Equal(w.awaitReady(both).Revision, first))
	e.Must(check.Equal(get[corev1.ConfigMap](e, e.spoke(us1), "settings").Data["key"], "one"))

	e.applySecret("token", metadata, "two")
	w.await("has a new revision", func(status *v1alpha1.FleetStatus) error { return check.Equal(status.Revision != first, true) })
	w.awaitReady(both)
	e.Must(check.Equal(string(get[corev1.Secret](e, e.spoke(us1), "token").Data["KEY"]), "two"), check.Equal(e.runningPods(us1), pods))

	e.patch(e.spoke(us1), get[corev1.ConfigMap](e, e.spoke(us1), "settings"), "{data: {key: drifted}}")
	e.Eventually("drift is repaired", func() error {
		return check.Equal(get[corev1.ConfigMap](e, e.spoke(us1), "settings").Data["key"], "one")
	})
	w.delete()
	e.Must(check.Equal(e.appliedObjects(us1), []string{"secret/token"}))
}

func TestWhatAlreadyRunsIsAdoptedWithoutARestart(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.openNamespace(eu1)
	onSpoke := func(args ...string) string { return e.kubectl(append(args, "--context", eu1)...) }
	onSpoke("create", "deployment", "web", "--image=v1", "--port=3000", "--replicas=2")
	onSpoke("expose", "deployment", "web", "--type=LoadBalancer", "--port=80", "--target-port=3000")
	// A restart leaves a stamp in the pod template that the user's own files lack.
	export := onSpoke("get", "deployment,service", "web", "-o", "yaml")
	onSpoke("rollout", "restart", "deployment/web")
	onSpoke("rollout", "status", "deployment/web")
	onSpoke("patch", "service", "web", "--subresource=status", "-p", `{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.7"}]}}}`)
	e.Eventually("the old pods are gone", func() error { return check.Equal(len(e.runningPods(eu1)), 2) })
	pods, service := e.requireRunningPods(eu1), get[corev1.Service](e, e.spoke(eu1), "web")

	writes := e.recordWrites()
	typed := e.create("PodSpecWorkload", "web", "replicas: 2, servicePorts: Container, podSpec: {containers: [{name: c, image: v1, ports: [{containerPort: 3000}]}]}, "+onEU1)
	typed.annotate(v1alpha1.AnnotationAdopt, "true")
	typed.awaitProblem(eu1, v1alpha1.ProblemConflict, "Service web", "LoadBalancer", "wrap")
	typed.delete()
	e.Must(check.Equal(writes().By(fleet.AgentUser).Where(e.inScope()), nil))

	w := e.applyWrapped(strings.Replace(e.kubectlWithInput(export, "flotilla", "wrap", "w"), "\nspec:\n", "\nspec:\n  "+onEU1+"\n", 1))
	w.awaitProblem(eu1, v1alpha1.ProblemConflict, v1alpha1.AnnotationAdopt)
	e.Must(check.Equal(rowOf(w.get().FleetStatus(), eu1).ReadyReplicas, 0))
	w.annotate(v1alpha1.AnnotationAdopt, "true")
	w.awaitReady(shares{eu1: 2})
	adopted := get[corev1.Service](e, e.spoke(eu1), "web")
	e.Must(check.Equal(e.runningPods(eu1), pods), check.Equal(adopted.UID, service.UID), check.Equal(adopted.Spec, service.Spec), check.Equal(adopted.Status, service.Status),
		check.Equal(adopted.Labels[v1alpha1.LabelName], "w"))
}

func TestAnOrphanedManifestWorkloadIsTakenBackOrRemoved(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	orphan := func() {
		w := e.applyManifests(divideWeb, deployment("web", "v1"), configMap("settings", "x"))
		w.awaitTakeover(shares{eu1: 1})
		w.annotate(v1alpha1.AnnotationOnDelete, v1alpha1.OnDeleteKeep)
		w.delete()
		e.awaitOrphans(eu1, "w")
	}
	orphan()
	pods := e.requireRunningPods(eu1)
	orphan()
	e.Must(check.Equal(len(pods), 1), check.Equal(e.runningPods(eu1), pods))
	e.kubectl("flotilla", "orphans", "--workload", "manifestworkload/w", "--delete")
	e.Must(check.Equal(e.appliedObjects(eu1), nil), check.Equal(e.runningPods(eu1), nil))
}

func TestAManifestWorkloadRunsInPushMode(t *testing.T) {
	e := newExclusiveEnv(t, pushQueue)
	w := e.applyManifests(divideWeb, deployment("web", "v1"), configMap("settings", "one"))
	w.awaitReady(shares{eu1: 1})
	pods := e.requireRunningPods(eu1)
	_, url := e.relayTo(eu1)
	e.switchToPush(eu1, url, func() {})

	e.applyManifests(divideWeb, deployment("web", "v1"), configMap("other", "two"))
	w.awaitReady(shares{eu1: 1})
	e.Eventually("the hub has applied and pruned", func() error {
		return check.Equal(e.appliedObjects(eu1), []string{"configmap/other", "deployment.apps/web"})
	})
	e.Must(check.Equal(e.runningPods(eu1), pods))
	w.delete()
	e.Must(check.Equal(e.appliedObjects(eu1), nil))
}

func TestOnKindAPodUsesItsCarriedRole(t *testing.T) {
	needsKind(t)
	t.Parallel()
	e := newEnv(t)
	w := e.applyManifests(divideWeb, deployment("web", firstImage, "serviceAccountName: runner"), runnerAccount, roleOf(`{apiGroups: [""], resources: [pods], verbs: [create]}`), bindingTo("Role", "runner"))
	w.awaitReady(shares{eu1: 1})
	_, err := e.fleet.Kubectl(e.ctx, "", "exec", "--context", eu1, "--namespace", e.ns, "deployment/web", "--", "/standin", "post", "/api/v1/namespaces/"+e.ns+"/pods",
		fmt.Sprintf(`{"metadata":{"name":"job"},"spec":{"containers":[{"name":"c","image":%q}]}}`, firstImage))
	e.Must(err)
	e.kubectl("wait", "--context", eu1, "--for=condition=Ready", "--timeout=3m", "pod/job")
}
