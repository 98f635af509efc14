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
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
)

const divideWeb = "divide: deployment.apps/web, " + onEU1

// carrying returns a ManifestWorkload. spec is written as for create, and each object as a YAML flow map.
func (s *story) carrying(name, spec string, objects ...string) string {
	s.Helper()
	entries := make([]string, len(objects))
	for i, text := range objects {
		object := &unstructured.Unstructured{}
		s.must(yaml.Unmarshal([]byte(text), &object.Object))
		entries[i] = fmt.Sprintf("%q: %s", manifests.Key(object), text)
	}
	return fmt.Sprintf("{kind: ManifestWorkload, metadata: {name: %s}, spec: {objects: {%s}, %s}}", name, strings.Join(entries, ", "), spec)
}

// carry applies a ManifestWorkload named w.
func (s *story) carry(spec string, objects ...string) workload {
	s.Helper()
	s.apply(s.carrying("w", spec, objects...))
	return s.workload(v1alpha1.ManifestWorkloadKind, "w")
}

// deployment returns one with a pod of that image. more goes into the pod's spec.
func deployment(name, image string, more ...string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[1]s}},
	  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: c, image: %q}], %s}}}}`, name, image, strings.Join(more, ", "))
}

func configMap(name, value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %q}}`, name, value)
}

// chart returns one of the upstream charts' outputs, wrapped for the story's namespace.
func (s *story) chart(file string, flags ...string) string {
	s.Helper()
	return s.kubectl(append([]string{"flotilla", "wrap", "w", "-f", s.chartPath(file)}, flags...)...)
}

func (s *story) chartPath(file string) string {
	upstream := os.Getenv("FLOTILLA_UPSTREAM")
	if upstream == "" {
		s.Skip("FLOTILLA_UPSTREAM names no folder of upstream samples")
	}
	return filepath.Join(upstream, "charts", file)
}

func (s *story) install(wrapped string) workload {
	s.Helper()
	s.piped(wrapped, "apply")
	return s.workload(v1alpha1.ManifestWorkloadKind, "w")
}

// carriedOn lists what the story's workloads have on a spoke, as "kubectl get -o name" prints it.
func (s *story) carriedOn(spoke string) []string {
	s.Helper()
	found := strings.Fields(s.kubectl("get", "--context", spoke, "-o", "name", "-l", v1alpha1.LabelBundle,
		"deployments,statefulsets,daemonsets,jobs,services,configmaps,secrets,serviceaccounts,roles,rolebindings,pvc,pdb,ingresses"))
	slices.Sort(found)
	return found
}

// running identifies the pods in the story's namespace on a spoke that aren't stopping.
func (s *story) running(spoke string, opts ...client.ListOption) map[types.UID]string {
	s.Helper()
	var pods corev1.PodList
	s.must(s.spoke(spoke).List(s.ctx, &pods, append(opts, client.InNamespace(s.ns))...))
	uids := map[types.UID]string{}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			uids[pod.UID] = pod.Spec.Containers[0].Image
		}
	}
	return uids
}

func (w workload) applied(spoke string) *v1alpha1.AppliedBundle {
	w.s.Helper()
	applied := &v1alpha1.AppliedBundle{}
	w.s.must(w.s.spoke(spoke).Get(w.s.ctx, client.ObjectKey{Namespace: names.AgentNamespace, Name: names.Bundle(w.ref())}, applied))
	return applied
}

func TestRealChartsScaleRollOutFailOverAndGo(t *testing.T) {
	runner, shop := begin(t), begin(t)
	const failover = "placement: {failover: {afterSeconds: 1}}"
	runnerChart, shopChart := runner.chart("gitlab-runner.yaml"), shop.chart("podinfo.yaml", "--divide", "deployment/shop-podinfo")
	all := []workload{runner.install(runnerChart), shop.install(shopChart)}
	await := func(want shares) {
		for _, w := range all {
			w.awaitReady(want)
		}
	}
	await(shares{eu1: 1, eu2: 1, us1: 1})
	runner.must(equal(runner.carriedOn(us1), []string{
		"configmap/ci-gitlab-runner", "deployment.apps/ci-gitlab-runner", "role.rbac.authorization.k8s.io/ci-gitlab-runner",
		"rolebinding.rbac.authorization.k8s.io/ci-gitlab-runner", "secret/ci-gitlab-runner", "service/ci-gitlab-runner", "serviceaccount/ci-gitlab-runner",
	}))
	runner.must(errors.Join(
		equal(string(get[corev1.Secret](runner, runner.spoke(us1), "ci-gitlab-runner").Data["runner-token"]), "glrt-not-a-real-token"),
		equal(all[0].get().FleetStatus().Selector, "app=ci-gitlab-runner"),
		equal(len(get[appsv1.Deployment](shop, shop.spoke(us1), "shop-podinfo").Spec.Template.Labels), 1)))

	for _, w := range all {
		w.s.kubectl("scale", "manifestworkload/w", "--replicas=6")
		w.edit(failover)
	}
	await(shares{eu1: 2, eu2: 2, us1: 2})
	redis := client.MatchingLabels{"app": "shop-podinfo-redis"}
	redisPods := shop.running(eu2, redis)
	shop.must(equal(len(redisPods), 1))

	six := strings.NewReplacer("replicas: 3", "replicas: 6", "v18.9.0", "v18.9.1", "podinfo:6.14.1", "podinfo:6.14.2")
	runner.install(six.Replace(runnerChart))
	shop.install(six.Replace(shopChart))
	await(shares{eu1: 2, eu2: 2, us1: 2})
	for _, image := range runner.running(us1) {
		runner.must(contains(image, "v18.9.1"))
	}

	runner.cut(eu1)
	for _, w := range all {
		w.await("has failed over", func(status *v1alpha1.FleetStatus) error {
			return errors.Join(equal(rowOf(status, eu1).State, v1alpha1.ShareSilent), equal(status.ReadyReplicas, 6))
		})
	}
	runner.heal(eu1)
	await(shares{eu1: 2, eu2: 2, us1: 2})
	shop.must(equal(shop.running(eu2, redis), redisPods))

	for _, w := range all {
		w.delete()
		for _, spoke := range shared.SpokeNames() {
			w.s.must(errors.Join(equal(w.s.carriedOn(spoke), nil), equal(w.s.running(spoke), nil)))
		}
	}
}

func TestOverridesPatchCarriedObjectsAndUndoRestoresThem(t *testing.T) {
	t.Parallel()
	s := begin(t)
	const spec = `divide: deployment.apps/web, replicas: 2, placement: {clusterNames: [eu-1, us-1]}, secrets: [token], overrides: [{clusterNames: [us-1],
	  patch: {objects: {deployment.apps/web: {spec: {template: {spec: {containers: [{name: c, env: [{name: REGION, value: us}]}]}}}}}}}]`
	w := s.carry(spec, deployment("web", "v1"), configMap("settings", "one"))
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonMissingInput, "token", "spec.secrets")
	const travels = `labels: {flotilla.dev/propagate: "true", team: a}, annotations: {helm.sh/resource-policy: keep}`
	s.secret("token", travels, "one")
	both := shares{eu1: 1, us1: 1}
	first := w.awaitReady(both).Revision
	container := func(spoke string) corev1.Container {
		return get[appsv1.Deployment](s, s.spoke(spoke), "web").Spec.Template.Spec.Containers[0]
	}
	s.must(errors.Join(equal(container(eu1).Env, nil), equal(container(us1).Env[0].Value, "us"), equal(container(us1).Image, "v1")))
	labels := get[corev1.Secret](s, s.spoke(us1), "token").Labels
	s.must(errors.Join(equal(labels["team"], "a"), equal(labels[v1alpha1.LabelPropagate], "")))
	pods := s.running(us1)

	s.carry(spec, deployment("web", "v1"), configMap("settings", "two"))
	s.must(equal(w.awaitReady(both).Revision != first, true))
	s.must(equal(get[corev1.ConfigMap](s, s.spoke(us1), "settings").Data["key"], "two"))
	s.kubectl("flotilla", "rollout", "undo", "manifestworkload/w")
	s.must(equal(w.awaitReady(both).Revision, first))
	s.must(equal(get[corev1.ConfigMap](s, s.spoke(us1), "settings").Data["key"], "one"))

	s.secret("token", travels, "two")
	w.await("has a new revision", func(status *v1alpha1.FleetStatus) error { return equal(status.Revision != first, true) })
	w.awaitReady(both)
	s.must(errors.Join(equal(string(get[corev1.Secret](s, s.spoke(us1), "token").Data["KEY"]), "two"), equal(s.running(us1), pods)))

	s.patch(s.spoke(us1), get[corev1.ConfigMap](s, s.spoke(us1), "settings"), "{data: {key: drifted}}")
	s.eventually("drift is repaired", func() error { return equal(get[corev1.ConfigMap](s, s.spoke(us1), "settings").Data["key"], "one") })
	w.delete()
	s.must(equal(s.carriedOn(us1), []string{"secret/token"}))
}

func TestWhatAlreadyRunsIsAdoptedWithoutARestart(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.openNamespace(eu1)
	onSpoke := func(args ...string) string { return s.kubectl(append(args, "--context", eu1)...) }
	onSpoke("create", "deployment", "web", "--image=v1", "--port=3000", "--replicas=2")
	onSpoke("expose", "deployment", "web", "--type=LoadBalancer", "--port=80", "--target-port=3000")
	// A restart leaves a stamp in the pod template that the user's own files lack.
	export := onSpoke("get", "deployment,service", "web", "-o", "yaml")
	onSpoke("rollout", "restart", "deployment/web")
	onSpoke("rollout", "status", "deployment/web")
	onSpoke("patch", "service", "web", "--subresource=status", "-p", `{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.7"}]}}}`)
	s.eventually("the old pods are gone", func() error { return equal(len(s.running(eu1)), 2) })
	pods, service := s.running(eu1), get[corev1.Service](s, s.spoke(eu1), "web")

	writes := s.writes()
	typed := s.create("PodSpecWorkload", "web", "replicas: 2, servicePorts: Container, podSpec: {containers: [{name: c, image: v1, ports: [{containerPort: 3000}]}]}, "+onEU1)
	typed.annotate(v1alpha1.AnnotationAdopt, "true")
	typed.awaitProblem(eu1, v1alpha1.ProblemConflict, "Service web", "LoadBalancer", "wrap")
	typed.delete()
	s.must(equal(writes().By(fleet.AgentUser).Where(s.concerns()), nil))

	w := s.install(strings.Replace(s.piped(export, "flotilla", "wrap", "w"), "\nspec:\n", "\nspec:\n  "+onEU1+"\n", 1))
	w.awaitProblem(eu1, v1alpha1.ProblemConflict, v1alpha1.AnnotationAdopt)
	s.must(equal(rowOf(w.get().FleetStatus(), eu1).ReadyReplicas, 0))
	w.annotate(v1alpha1.AnnotationAdopt, "true")
	w.awaitReady(shares{eu1: 2})
	adopted := get[corev1.Service](s, s.spoke(eu1), "web")
	s.must(errors.Join(equal(s.running(eu1), pods), equal(adopted.UID, service.UID), equal(adopted.Spec, service.Spec), equal(adopted.Status, service.Status),
		equal(adopted.Labels[v1alpha1.LabelName], "w")))
}

func TestAnOrphanedManifestWorkloadIsTakenBackOrRemoved(t *testing.T) {
	t.Parallel()
	s := begin(t)
	orphan := func() {
		w := s.carry(divideWeb, deployment("web", "v1"), configMap("settings", "x"))
		w.awaitTakeover(shares{eu1: 1})
		w.annotate(v1alpha1.AnnotationOnDelete, v1alpha1.OnDeleteKeep)
		w.delete()
		s.awaitOrphans(eu1, "w")
	}
	orphan()
	pods := s.running(eu1)
	orphan()
	s.must(errors.Join(equal(len(pods), 1), equal(s.running(eu1), pods)))
	s.kubectl("flotilla", "orphans", "--workload", "manifestworkload/w", "--delete")
	s.must(errors.Join(equal(s.carriedOn(eu1), nil), equal(s.running(eu1), nil)))
}

func TestAManifestWorkloadRunsInPushMode(t *testing.T) {
	s := begin(t)
	w := s.carry(divideWeb, deployment("web", "v1"), configMap("settings", "one"))
	w.awaitReady(shares{eu1: 1})
	pods := s.running(eu1)
	_, url := s.relayTo(eu1)
	s.switchToPush(eu1, url, func() {})

	s.carry(divideWeb, deployment("web", "v1"), configMap("other", "two"))
	w.awaitReady(shares{eu1: 1})
	s.eventually("the hub has applied and pruned", func() error {
		return equal(s.carriedOn(eu1), []string{"configmap/other", "deployment.apps/web"})
	})
	s.must(equal(s.running(eu1), pods))
	w.delete()
	s.must(equal(s.carriedOn(eu1), nil))
}

func TestOnKindAPodUsesItsCarriedRole(t *testing.T) {
	t.Parallel()
	s := beginOnKind(t)
	w := s.carry(divideWeb, deployment("web", firstImage, "serviceAccountName: runner"), runnerAccount, roleOf(`{apiGroups: [""], resources: [pods], verbs: [create]}`), bindingTo("Role", "runner"))
	w.awaitReady(shares{eu1: 1})
	_, err := s.fleet.Kubectl(s.ctx, "", "exec", "--context", eu1, "--namespace", s.ns, "deployment/web", "--", "/standin", "post", "/api/v1/namespaces/"+s.ns+"/pods",
		fmt.Sprintf(`{"metadata":{"name":"job"},"spec":{"containers":[{"name":"c","image":%q}]}}`, firstImage))
	s.must(err)
	s.kubectl("wait", "--context", eu1, "--for=condition=Ready", "--timeout=3m", "pod/job")
}
