package e2e

import (
	"errors"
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
)

func TestAdoptionLeavesWhatControllersHaveSet(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.openNamespace(eu1)
	s.applyOn(eu1, claim("")+"\n---\n"+deployment("web", "v1", "hostname: old"))
	s.eventually("the claim is bound", func() error {
		return equal(get[corev1.PersistentVolumeClaim](s, s.spoke(eu1), "data").Status.Phase, corev1.ClaimBound)
	})
	s.kubectl("patch", "--context", eu1, "deployment", "web", "--field-manager=injector", "-p", `{"spec":{"template":{"spec":{"subdomain":"injected"}}}}`)
	w := s.carry(divideWeb+", volumes: Pinned", deployment("web", "v1"), claim(""))
	w.annotate(v1alpha1.AnnotationAdopt, "true")
	w.awaitReady(shares{eu1: 1})
	pod := get[appsv1.Deployment](s, s.spoke(eu1), "web").Spec.Template.Spec
	s.must(errors.Join(equal(pod.Hostname, ""), equal(pod.Subdomain, "injected")))
}

func TestAChartsOwnWebhookDoesNotBlockItsFix(t *testing.T) {
	t.Parallel()
	s := begin(t)
	// Its Service doesn't exist, so the API server dials nothing.
	webhook := fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s}, webhooks: [{
	  name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: %[1]s, name: absent}},
	  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
	  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}]}]}`, s.ns)
	w := s.carry(divideWeb, deployment("web", "v1"), configMap("settings", "one"), webhook)
	w.grant(eu1)
	w.awaitReady(shares{eu1: 1})
	s.eventually("the webhook is in force", func() error {
		return contains(fmt.Sprint(s.spoke(eu1).Update(s.ctx, get[corev1.ConfigMap](s, s.spoke(eu1), "settings"), client.DryRunAll)), "webhook")
	})

	s.carry(divideWeb, deployment("web", "v2"), configMap("settings", "two"), webhook)
	w.awaitProblem(eu1, v1alpha1.ProblemApplyFailed, "ConfigMap settings", "a.example.com")
	s.must(equal(get[appsv1.Deployment](s, s.spoke(eu1), "web").Spec.Template.Spec.Containers[0].Image, "v2"))
	s.carry(divideWeb, deployment("web", "v2"), configMap("settings", "two")).awaitReady(shares{eu1: 1})

	// Another's webhook holds back the whole change, also beside one of the chart's own.
	harmless := strings.Replace(webhook, "[configmaps]", "[podtemplates]", 1)
	s.carry(divideWeb, deployment("web", "v2"), configMap("settings", "two"), harmless).awaitReady(shares{eu1: 1})
	s.applyOn(eu1, strings.NewReplacer("a.example.com", "b.example.com", "metadata: {name: ", "metadata: {name: other-").Replace(webhook))
	s.eventually("that webhook is in force", func() error {
		return contains(fmt.Sprint(s.spoke(eu1).Update(s.ctx, get[corev1.ConfigMap](s, s.spoke(eu1), "settings"), client.DryRunAll)), "b.example.com")
	})
	s.carry(divideWeb, deployment("web", "v3"), configMap("settings", "three"), harmless).awaitProblem(eu1, v1alpha1.ProblemApplyFailed, "b.example.com")
	s.must(equal(get[appsv1.Deployment](s, s.spoke(eu1), "web").Spec.Template.Spec.Containers[0].Image, "v2"))
}

func TestADividedObjectThatIsKeptLosesItsShare(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.carry(divideWeb, strings.Replace(deployment("web", "v1"), "metadata: {", "metadata: {annotations: {helm.sh/resource-policy: keep}, ", 1))
	w.awaitReady(shares{eu1: 1})
	w.edit("replicas: 0")
	w.awaitReady(nil)
	s.must(errors.Join(equal(s.running(eu1), nil), equal(s.carriedOn(eu1), []string{"deployment.apps/web"})))
	w.edit("replicas: 1")
	w.awaitReady(shares{eu1: 1})
	s.must(contains(fmt.Sprint(s.tryApply(s.hub, s.carrying("w", onEU1, deployment("web", "v1")))), "only while replicas is 0"))
}

func TestASecondDeploymentsAutoscalerKeepsItsCount(t *testing.T) {
	t.Parallel()
	s := begin(t)
	const autoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: api},
	  spec: {minReplicas: 2, maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api}}}`
	api := strings.Replace(deployment("api", "v1"), "spec: {", "spec: {replicas: 2, ", 1)
	s.carry(divideWeb, deployment("web", "v1"), api).awaitReady(shares{eu1: 1})
	pods := s.running(eu1)
	s.carry(divideWeb, deployment("web", "v1"), api, autoscaler).awaitReady(shares{eu1: 1})
	s.must(equal(s.running(eu1), pods))

	s.carry(divideWeb, deployment("web", "v1"), api, strings.ReplaceAll(autoscaler, "Replicas: 2", "Replicas: 3")).awaitReady(shares{eu1: 1})
	s.eventually("it is scaled", func() error { return equal(len(s.running(eu1)), 4) })
	generation := get[appsv1.Deployment](s, s.spoke(eu1), "api").Generation
	s.awaitBeats(eu1, 2)
	s.must(equal(get[appsv1.Deployment](s, s.spoke(eu1), "api").Generation, generation))
}

func TestAPolicyOutlivesThePodsOfAnUndividedCopy(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.carry(onEU1, deployment("web", "v1"), `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: egress}, spec: {podSelector: {}}}`)
	w.awaitReady(shares{eu1: 1})
	var pods corev1.PodList
	s.must(s.spoke(eu1).List(s.ctx, &pods, client.InNamespace(s.ns)))
	s.must(kubelet.Linger(s.ctx, s.spoke(eu1), &pods.Items[0]))
	w.edit("replicas: 0")
	s.eventually("the pod is stopping", func() error { return equal(s.running(eu1), nil) })
	s.awaitBeats(eu1, 1)
	get[networkingv1.NetworkPolicy](s, s.spoke(eu1), "egress")
	s.must(kubelet.Finish(s.ctx, s.spoke(eu1), &pods.Items[0]))
	w.awaitReady(nil)
}

func TestADrainLeavesAnAccountUntilItsPodsHaveGone(t *testing.T) {
	s := begin(t)
	const both = "placement: {clusterNames: [eu-1, eu-2]}"
	accounts := s.carry(both, runnerAccount)
	accounts.awaitReady(shares{eu1: 1, eu2: 1})
	runner := s.create("Runner", "r", "image: v1, replicas: 2, serviceAccountName: runner, "+both)
	runner.awaitReady(shares{eu1: 1, eu2: 1})

	open := s.hold(eu2)
	s.drain(eu1)
	accounts.awaitProblem(eu1, v1alpha1.ProblemRemovalBlocked, "Runner "+s.ns+"/r")
	get[corev1.ServiceAccount](s, s.spoke(eu1), "runner")
	open()
	runner.awaitReady(shares{eu2: 2})
	accounts.awaitReady(shares{eu2: 1})
	s.must(equal(s.carriedOn(eu1), nil))
}

func TestADrainEndsBesideAWorkloadThatStays(t *testing.T) {
	s := begin(t)
	accounts := s.carry("placement: {clusterNames: [eu-1, eu-2]}", runnerAccount)
	accounts.awaitReady(shares{eu1: 1, eu2: 1})
	s.create("Runner", "r", "image: v1, placement: {clusterNames: [eu-1], tolerations: [{operator: Exists}]}").awaitReady(shares{eu1: 1})
	s.drain(eu1)
	accounts.awaitProblem(eu1, v1alpha1.ProblemRemovalBlocked)
	s.must(contains(strings.Join(strings.Fields(s.plugin("drain", eu1, "--timeout=90s")), " "), "It stays while Runner"))
	accounts.delete()
}

func TestARestartedAgentAssumesNothingAndRewritesNothing(t *testing.T) {
	s := begin(t)
	w := s.carry(divideWeb, deployment("web", "v1", "volumes: []", "affinity: null", "nodeSelector: {}"), job("held", ""))
	s.eventually("the Job is recorded", func() error {
		if err := s.spoke(eu1).Get(s.ctx, s.key("migrate"), &batchv1.Job{}); err != nil {
			return err
		}
		return equal(w.applied(eu1).Status.Inventory[1].Run != nil, true)
	})
	agent := s.fleet.Spoke(eu1).Agent
	s.stop(agent)
	s.kubectl("delete", "--context", eu1, "job", "migrate")
	writes := s.writes()
	s.must(agent.Start(s.ctx))
	w.awaitProblem(eu1, v1alpha1.ProblemObjectUnhealthy, "Job migrate", "its result is unknown")
	s.must(equal(writes().By(fleet.AgentUser).Where(s.concerns()), nil))
	s.awaitLive(eu1)
}
