package e2e

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

func TestAdoptionLeavesWhatControllersHaveSet(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.openNamespace(eu1)
	e.applyOn(eu1, claim("")+"\n---\n"+deployment("web", "v1", "hostname: old"))
	e.Eventually("the claim is bound", func() error {
		return check.Equal(get[corev1.PersistentVolumeClaim](e, e.spoke(eu1), "data").Status.Phase, corev1.ClaimBound)
	})
	e.kubectl("patch", "--context", eu1, "deployment", "web", "--field-manager=injector", "-p", `{"spec":{"template":{"spec":{"subdomain":"injected"}}}}`)
	w := e.applyManifests(divideWeb+", volumes: Pinned", deployment("web", "v1"), claim(""))
	w.annotate(v1alpha1.AnnotationAdopt, "true")
	w.awaitReady(shares{eu1: 1})
	pod := get[appsv1.Deployment](e, e.spoke(eu1), "web").Spec.Template.Spec
	e.Must(check.Equal(pod.Hostname, ""), check.Equal(pod.Subdomain, "injected"))
}

func TestAChartsOwnWebhookDoesNotBlockItsFix(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	// Its Service doesn't exist, so the API server dials nothing.
	webhook := fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s}, webhooks: [{
	  name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: %[1]s, name: absent}},
	  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
	  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}]}]}`, e.ns)
	w := e.applyManifests(divideWeb, deployment("web", "v1"), configMap("settings", "one"), webhook)
	w.grant(eu1)
	w.awaitReady(shares{eu1: 1})
	e.Eventually("the webhook is in force", func() error {
		return check.Contains(fmt.Sprint(e.spoke(eu1).Update(e.ctx, get[corev1.ConfigMap](e, e.spoke(eu1), "settings"), client.DryRunAll)), "webhook")
	})

	e.applyManifests(divideWeb, deployment("web", "v2"), configMap("settings", "two"), webhook)
	w.awaitProblem(eu1, v1alpha1.ProblemApplyFailed, "ConfigMap settings", "a.example.com")
	e.Must(check.Equal(get[appsv1.Deployment](e, e.spoke(eu1), "web").Spec.Template.Spec.Containers[0].Image, "v2"))
	e.applyManifests(divideWeb, deployment("web", "v2"), configMap("settings", "two")).awaitReady(shares{eu1: 1})

	// Someone else's webhook blocks the whole change, even if the chart has a webhook too.
	harmless := strings.Replace(webhook, "[configmaps]", "[podtemplates]", 1)
	e.applyManifests(divideWeb, deployment("web", "v2"), configMap("settings", "two"), harmless).awaitReady(shares{eu1: 1})
	e.applyOn(eu1, strings.NewReplacer("a.example.com", "b.example.com", "metadata: {name: ", "metadata: {name: other-").Replace(webhook))
	e.Eventually("that webhook is in force", func() error {
		return check.Contains(fmt.Sprint(e.spoke(eu1).Update(e.ctx, get[corev1.ConfigMap](e, e.spoke(eu1), "settings"), client.DryRunAll)), "b.example.com")
	})
	e.applyManifests(divideWeb, deployment("web", "v3"), configMap("settings", "three"), harmless).awaitProblem(eu1, v1alpha1.ProblemApplyFailed, "b.example.com")
	e.Must(check.Equal(get[appsv1.Deployment](e, e.spoke(eu1), "web").Spec.Template.Spec.Containers[0].Image, "v2"))
}

func TestADividedObjectThatIsKeptLosesItsShare(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.applyManifests(divideWeb, strings.Replace(deployment("web", "v1"), "metadata: {", "metadata: {annotations: {helm.sh/resource-policy: keep}, ", 1))
	w.awaitReady(shares{eu1: 1})
	w.edit("replicas: 0")
	w.awaitReady(nil)
	e.Must(check.Equal(e.runningPods(eu1), nil), check.Equal(e.appliedObjects(eu1), []string{"deployment.apps/web"}))
	w.edit("replicas: 1")
	w.awaitReady(shares{eu1: 1})
	e.Must(check.Contains(fmt.Sprint(e.tryApply(e.hub, e.manifestWorkloadYAML("w", onEU1, deployment("web", "v1")))), "only while replicas is 0"))
}

func TestASecondDeploymentsAutoscalerKeepsItsCount(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	const autoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: api},
	  spec: {minReplicas: 2, maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api}}}`
	api := strings.Replace(deployment("api", "v1"), "spec: {", "spec: {replicas: 2, ", 1)
	e.applyManifests(divideWeb, deployment("web", "v1"), api).awaitReady(shares{eu1: 1})
	pods := e.requireRunningPods(eu1)
	e.applyManifests(divideWeb, deployment("web", "v1"), api, autoscaler).awaitReady(shares{eu1: 1})
	e.Must(check.Equal(e.runningPods(eu1), pods))

	e.applyManifests(divideWeb, deployment("web", "v1"), api, strings.ReplaceAll(autoscaler, "Replicas: 2", "Replicas: 3")).awaitReady(shares{eu1: 1})
	e.Eventually("it is scaled", func() error { return check.Equal(len(e.runningPods(eu1)), 4) })
	generation := get[appsv1.Deployment](e, e.spoke(eu1), "api").Generation
	e.awaitHeartbeats(eu1, 2)
	e.Must(check.Equal(get[appsv1.Deployment](e, e.spoke(eu1), "api").Generation, generation))
}

func TestAPolicyOutlivesThePodsOfAnUndividedCopy(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.applyManifests(onEU1, deployment("web", "v1"), `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: egress}, spec: {podSelector: {}}}`)
	w.awaitReady(shares{eu1: 1})
	var pods corev1.PodList
	e.Must(e.spoke(eu1).List(e.ctx, &pods, client.InNamespace(e.ns)))
	e.Must(kubelet.Linger(e.ctx, e.spoke(eu1), &pods.Items[0]))
	w.edit("replicas: 0")
	e.Eventually("the pod is stopping", func() error { return check.Equal(e.runningPods(eu1), nil) })
	e.awaitHeartbeats(eu1, 1)
	get[networkingv1.NetworkPolicy](e, e.spoke(eu1), "egress")
	e.Must(kubelet.Finish(e.ctx, e.spoke(eu1), &pods.Items[0]))
	w.awaitReady(nil)
}

func TestADrainLeavesAnAccountUntilItsPodsHaveGone(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	const both = "placement: {clusterNames: [eu-1, eu-2]}"
	accounts := e.applyManifests(both, runnerAccount)
	accounts.awaitReady(shares{eu1: 1, eu2: 1})
	runner := e.create("Runner", "r", "image: v1, replicas: 2, serviceAccountName: runner, "+both)
	runner.awaitReady(shares{eu1: 1, eu2: 1})

	open := e.holdPods(eu2)
	e.drain(eu1)
	accounts.awaitProblem(eu1, v1alpha1.ProblemRemovalBlocked, "Runner "+e.ns+"/r")
	get[corev1.ServiceAccount](e, e.spoke(eu1), "runner")
	open()
	runner.awaitReady(shares{eu2: 2})
	accounts.awaitReady(shares{eu2: 1})
	e.Must(check.Equal(e.appliedObjects(eu1), nil))
}

func TestADrainEndsBesideAWorkloadThatStays(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	accounts := e.applyManifests("placement: {clusterNames: [eu-1, eu-2]}", runnerAccount)
	accounts.awaitReady(shares{eu1: 1, eu2: 1})
	e.create("Runner", "r", "image: v1, placement: {clusterNames: [eu-1], tolerations: [{operator: Exists}]}").awaitReady(shares{eu1: 1})
	e.drain(eu1)
	accounts.awaitProblem(eu1, v1alpha1.ProblemRemovalBlocked)
	e.Must(check.ContainsWords(e.plugin("drain", eu1, "--timeout=90s"), "It stays while Runner"))
	accounts.delete()
}

func TestARestartedAgentAssumesNothingAndRewritesNothing(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	w := e.applyManifests(divideWeb, deployment("web", "v1", "volumes: []", "affinity: null", "nodeSelector: {}"), job("held", ""))
	e.Eventually("the Job is recorded", func() error {
		if err := e.spoke(eu1).Get(e.ctx, e.key("migrate"), &batchv1.Job{}); err != nil {
			return err
		}
		return check.Equal(w.appliedBundle(eu1).Status.Inventory[1].Run != nil, true)
	})
	agent := e.fleet.Spoke(eu1).Agent
	e.stop(agent)
	e.kubectl("delete", "--context", eu1, "job", "migrate")
	writes := e.recordWrites()
	e.Must(agent.Start(e.ctx))
	w.awaitProblem(eu1, v1alpha1.ProblemObjectUnhealthy, "Job migrate", "its result is unknown")
	e.Must(check.Equal(writes().By(fleet.AgentUser).Where(e.inScope()), nil))
	e.awaitLive(eu1)
}

func TestSomeoneElsesBindingKeepsItsRoleFromBeingCreated(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.openNamespace(eu1)
	e.kubectl("create", "rolebinding", "reader", "--clusterrole=view", "--user=someone", "--context", eu1)
	e.kubectl("label", "namespace", e.ns, "--overwrite", "pod-security.kubernetes.io/enforce=baseline", "--context", eu1)
	// The binding's dry run fails for the lack of its Role, whether or not it exists.
	w := e.applyManifests(onEU1, configMap("settings", "x"),
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader}, subjects: [{kind: ServiceAccount, name: default}],
		  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}}`)
	w.awaitProblem(eu1, v1alpha1.ProblemConflict, "RoleBinding reader")
	e.Must(check.Equal(e.appliedObjects(eu1), nil))

	e.kubectl("delete", "rolebinding", "reader", "--context", eu1)
	w.awaitReady(shares{eu1: 1})
}

func TestPodsOfWhatWasNeverCreatedAreSomeoneElses(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.openNamespace(eu1)
	e.kubectl("label", "namespace", e.ns, "--overwrite", "pod-security.kubernetes.io/enforce=baseline", "--context", eu1)
	// The binding's subject is found invalid only once its Role exists, and the Deployment is in the inventory by then.
	w := e.applyManifests(divideWeb, deployment("web", "v1"),
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader}, subjects: [{kind: ServiceAccount, name: "not a name"}],
		  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}}`)
	w.awaitProblem(eu1, v1alpha1.ProblemApplyFailed, "RoleBinding reader")

	e.kubectl("create", "deployment", "web", "--image=v1", "--context", eu1)
	e.kubectl("rollout", "status", "deployment/web", "--context", eu1)
	w.awaitProblem(eu1, v1alpha1.ProblemConflict, "Deployment web")
	e.Eventually("no pod counts", func() error { return check.Equal(w.get().FleetStatus().Replicas, 0) })
}
