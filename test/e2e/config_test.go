package e2e

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
)

const travels = `labels: {flotilla.dev/propagate: "true"}`

func (s *story) secret(name, metadata, value string) {
	s.Helper()
	s.apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, %s}, stringData: {KEY: %s}}", name, metadata, value))
}

// copiesOf lists the value in each of a workload's Secrets on one cluster, in any namespace.
func (w workload) copiesOf(c client.Client) map[string]int {
	w.s.Helper()
	var list corev1.SecretList
	w.s.must(c.List(w.s.ctx, &list, client.MatchingLabels{v1alpha1.LabelBundle: names.Bundle(w.ref())}))
	values := map[string]int{}
	for _, secret := range list.Items {
		values[string(secret.Data["KEY"])]++
	}
	return values
}

// keptSecret is nil if the values are in no Bundle, revision, status, event or log.
func (s *story) keptSecret(values ...string) error {
	s.Helper()
	var haystack strings.Builder
	collect := func(c client.Client, lists ...client.ObjectList) {
		for _, list := range lists {
			s.must(c.List(s.ctx, list))
			s.must(json.NewEncoder(&haystack).Encode(list))
		}
	}
	collect(s.hub, &v1alpha1.BundleList{}, &v1alpha1.RunnerList{}, &appsv1.ControllerRevisionList{}, &corev1.EventList{})
	collect(s.spoke(eu1), &v1alpha1.AppliedBundleList{}, &appsv1.DeploymentList{})
	for _, program := range []*fleet.Program{s.fleet.Hub.Controller, s.fleet.Spoke(eu1).Agent} {
		log, err := os.ReadFile(program.Log)
		s.must(err)
		haystack.Write(log)
	}
	for _, value := range values {
		if strings.Contains(haystack.String(), value) || strings.Contains(haystack.String(), base64.StdEncoding.EncodeToString([]byte(value))) {
			return fmt.Errorf("%q is stored outside a Secret", value)
		}
	}
	return nil
}

func TestALabelledSecretTravels(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.secret("key", travels, "first-key-value")
	s.secret("pull", travels, "first-pull-value")
	writes := s.writes()
	w := s.create("Runner", "w", "image: v1, envFrom: [{secretRef: {name: key}}], imagePullSecrets: [{name: pull}], "+onEU1)
	w.awaitReady(shares{eu1: 1})
	var order []string
	for _, write := range writes().By(fleet.AgentUser).Where(s.concerns()).Except("namespaces", "appliedbundles") {
		order = append(order, write.Resource)
	}
	s.must(equal(order, []string{"secrets", "secrets", "services", "deployments"}))
	uses := func() string {
		pod := w.pods(eu1)[0]
		return string(get[corev1.Secret](s, s.spoke(eu1), pod.Spec.Containers[0].EnvFrom[0].SecretRef.Name).Data["KEY"]) + " " +
			string(get[corev1.Secret](s, s.spoke(eu1), pod.Spec.ImagePullSecrets[0].Name).Data["KEY"])
	}
	s.must(errors.Join(equal(uses(), "first-key-value first-pull-value"), equal(w.copiesOf(s.spoke(eu2)), nil)))

	pods := w.podUIDs()
	s.secret("pull", travels, "second-pull-value")
	s.eventually("the pull secret changes in place", func() error { return equal(uses(), "first-key-value second-pull-value") })
	first := w.awaitReady(shares{eu1: 1}).Revision
	s.must(equal(w.podUIDs(), pods))

	// While the old pod runs, the old value stays for it.
	gate := s.fleet.Spoke(eu1).Gate
	s.must(gate.Hold(s.ctx, s.ns))
	s.secret("key", travels, "second-key-value")
	w.await("starts a new pod", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(equal(status.Revision != first, true), equal(status.UpdatedReplicas, 1))
	})
	get[corev1.Secret](s, s.spoke(eu1), func() string {
		for _, pod := range w.pods(eu1) {
			if pods[pod.UID] != "" {
				return pod.Spec.Containers[0].EnvFrom[0].SecretRef.Name
			}
		}
		return "of-the-old-pod"
	}())
	s.must(gate.Open(s.ctx, s.ns))
	w.awaitReady(shares{eu1: 1})
	s.must(equal(uses(), "second-key-value second-pull-value"))
	s.eventually("the old copies are gone", func() error {
		// The pods' copy and the agent's own.
		return equal(w.copiesOf(s.spoke(eu1)), map[string]int{"second-key-value": 2, "second-pull-value": 2})
	})
	s.must(s.keptSecret("first-key-value", "second-key-value", "first-pull-value", "second-pull-value"))

	pods = w.podUIDs()
	s.must(s.hub.Delete(s.ctx, get[corev1.Secret](s, s.hub, "key")))
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonMissingInput, "Secret "+s.ns+"/key")
	s.must(errors.Join(equal(w.podUIDs(), pods), equal(uses(), "second-key-value second-pull-value")))

	w.delete()
	s.eventually("every copy is gone", func() error { return errors.Join(equal(w.copiesOf(s.hub), nil), equal(w.copiesOf(s.spoke(eu1)), nil)) })
}

func TestAPolicyThatQuotesASecretLeaksNothing(t *testing.T) {
	t.Parallel()
	s := begin(t)
	const value = "quoted-pull-value"
	encoded := base64.StdEncoding.EncodeToString([]byte(value))
	policy := fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}]},
  validations: [{expression: "object.?data.?KEY.orValue('') != '%[2]s'", message: "not %[1]s's %[2]s"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s, validationActions: [Deny]}}`,
		s.ns, encoded)
	s.applyOn(eu1, policy)
	s.secret("pull", travels, "plain")
	w := s.create("Runner", "w", "image: v1, imagePullSecrets: [{name: pull}], "+onEU1)
	w.awaitReady(shares{eu1: 1})
	s.eventually("the policy is in force", func() error {
		probe := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "probe"}, Data: map[string][]byte{"KEY": []byte(value)}}
		return contains(fmt.Sprint(s.spoke(eu1).Create(s.ctx, probe, client.DryRunAll)), encoded)
	})

	s.secret("pull", travels, value)
	w.awaitProblem(eu1, v1alpha1.ProblemApplyFailed, "Secret", "refuses")
	s.must(s.keptSecret(value))
}

func TestAnUnlabelledSecretStaysAtTheHub(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.secret("key", "", "private-key-value")
	w := s.create("Runner", "w", "image: manual, envFrom: [{secretRef: {name: key}}], "+onEU1)
	s.eventually("there is a pod", func() error { return equal(len(w.pods(eu1)), 1) })
	// What a kubelet says of such a pod.
	s.must(setWaiting(s, s.spoke(eu1), &w.pods(eu1)[0], "CreateContainerConfigError", `secret "key" not found`))

	w.awaitProblem(eu1, v1alpha1.ProblemMissingConfig, `secret "key" not found`, "flotilla.dev/propagate=true")
	s.must(errors.Join(equal(w.copiesOf(s.hub), nil), equal(w.copiesOf(s.spoke(eu1)), nil), s.absent(s.spoke(eu1), "key", &corev1.Secret{}),
		s.keptSecret("private-key-value")))

	s.kubectl("label", "secret", "key", "flotilla.dev/propagate=true")
	s.eventually("the advice works", func() error { return equal(w.copiesOf(s.spoke(eu1))["private-key-value"], 2) })
}

func TestAConfigMapEditRestartsPodsAndLeavesOneCopy(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.workload("PodSpecWorkload", "w")
	for i, value := range []string{"first", "second"} {
		s.apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, %s}, data: {KEY: %s}}", travels, value))
		if i == 0 {
			s.create("PodSpecWorkload", "w", "podSpec: {containers: [{name: c, image: v1}], volumes: [{name: v, configMap: {name: settings}}]}, "+onEU1)
		}
		s.eventually("the pod mounts "+value, func() error {
			var copies corev1.ConfigMapList
			s.must(s.spoke(eu1).List(s.ctx, &copies, client.InNamespace(s.ns), client.HasLabels{v1alpha1.LabelBundle}))
			pods := w.pods(eu1)
			if len(copies.Items) != 1 || len(pods) != 1 {
				return fmt.Errorf("%d copies and %d pods", len(copies.Items), len(pods))
			}
			return errors.Join(equal(copies.Items[0].Data["KEY"], value), equal(pods[0].Spec.Volumes[0].ConfigMap.Name, copies.Items[0].Name))
		})
	}
}

func TestAnOverrideChangesOneContainer(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.create("PodSpecWorkload", "w", "replicas: 3, podSpec: {containers: [{name: app, image: app}, {name: proxy, image: proxy}]}")
	before := w.awaitReady(oneEach).Revision
	untouched := w.pods(eu1)[0].UID
	images := func(spoke string) []string {
		containers := w.pods(spoke)[0].Spec.Containers
		return []string{containers[0].Image, containers[1].Image}
	}

	w.edit("overrides: [{clusterSelector: {matchLabels: {region: us}}, patch: {podSpec: {containers: [{name: proxy, image: us-proxy}]}}}]")
	s.must(equal(w.awaitReady(oneEach).Revision != before, true))
	s.must(errors.Join(equal(images(us1), []string{"app", "us-proxy"}), equal(images(eu1), []string{"app", "proxy"}), equal(w.pods(eu1)[0].UID, untouched)))

	generation := w.bundle(us1).Generation
	w.edit("replicas: 6, overrides: [{patch: {podSpec: {containers: [{name: proxy, imag: other}]}}}]")
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidSpec, "spec.overrides[0].patch", "imag")
	s.must(equal(w.bundle(us1).Generation, generation))
}
