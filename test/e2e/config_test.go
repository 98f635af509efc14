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
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

const propagateLabel = `labels: {flotilla.dev/propagate: "true"}`

func (e *testEnv) applySecret(name, metadata, value string) {
	e.Helper()
	e.apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, %s}, stringData: {KEY: %s}}", name, metadata, value))
}

// copiesOf lists the value in each of a workload's Secrets on one cluster, in any namespace.
func (w workload) copiesOf(c client.Client) map[string]int {
	w.env.Helper()
	var list corev1.SecretList
	w.env.Must(c.List(w.env.ctx, &list, client.MatchingLabels{v1alpha1.LabelBundle: names.Bundle(w.ref())}))
	values := map[string]int{}
	for _, secret := range list.Items {
		values[string(secret.Data["KEY"])]++
	}
	return values
}

// notLeaked is nil if the values are in no Bundle, revision, status, event or log.
func (e *testEnv) notLeaked(values ...string) error {
	e.Helper()
	var haystack strings.Builder
	collect := func(c client.Client, lists ...client.ObjectList) {
		for _, list := range lists {
			e.Must(c.List(e.ctx, list))
			e.Must(json.NewEncoder(&haystack).Encode(list))
		}
	}
	collect(e.hub, &v1alpha1.BundleList{}, &v1alpha1.RunnerList{}, &appsv1.ControllerRevisionList{}, &corev1.EventList{})
	collect(e.spoke(eu1), &v1alpha1.AppliedBundleList{}, &appsv1.DeploymentList{})
	for _, program := range []*fleet.Program{e.fleet.Hub.Controller, e.fleet.Spoke(eu1).Agent} {
		log, err := os.ReadFile(program.Log)
		e.Must(err)
		haystack.Write(log)
	}
	for _, value := range values {
		if strings.Contains(haystack.String(), value) || strings.Contains(haystack.String(), base64.StdEncoding.EncodeToString([]byte(value))) {
			return fmt.Errorf("%q is stored outside a Secret", value)
		}
	}
	return nil
}

func TestALabelledSecretPropagates(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.applySecret("key", propagateLabel, "first-key-value")
	e.applySecret("pull", propagateLabel, "first-pull-value")
	writes := e.recordWrites()
	w := e.create("Runner", "w", "image: v1, envFrom: [{secretRef: {name: key}}], imagePullSecrets: [{name: pull}], "+onEU1)
	w.awaitReady(shares{eu1: 1})
	var order []string
	for _, write := range writes().By(fleet.AgentUser).Where(e.inScope()).Except("namespaces", "appliedbundles") {
		order = append(order, write.Resource)
	}
	e.Must(check.Equal(order, []string{"secrets", "secrets", "services", "deployments"}))
	uses := func() string {
		pod := w.pods(eu1)[0]
		return string(get[corev1.Secret](e, e.spoke(eu1), pod.Spec.Containers[0].EnvFrom[0].SecretRef.Name).Data["KEY"]) + " " +
			string(get[corev1.Secret](e, e.spoke(eu1), pod.Spec.ImagePullSecrets[0].Name).Data["KEY"])
	}
	e.Must(check.Equal(uses(), "first-key-value first-pull-value"), check.Equal(w.copiesOf(e.spoke(eu2)), nil))

	pods := w.requirePods()
	e.applySecret("pull", propagateLabel, "second-pull-value")
	e.Eventually("the pull secret changes in place", func() error { return check.Equal(uses(), "first-key-value second-pull-value") })
	first := w.awaitReady(shares{eu1: 1}).Revision
	e.Must(check.Equal(w.podUIDs(), pods))

	// While the old pod runs, the old value stays for it.
	gate := e.fleet.Spoke(eu1).Gate
	e.Must(gate.Hold(e.ctx, e.ns))
	e.applySecret("key", propagateLabel, "second-key-value")
	w.await("starts a new pod", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(check.Equal(status.Revision != first, true), check.Equal(status.UpdatedReplicas, 1))
	})
	get[corev1.Secret](e, e.spoke(eu1), func() string {
		for _, pod := range w.pods(eu1) {
			if pods[pod.UID] != "" {
				return pod.Spec.Containers[0].EnvFrom[0].SecretRef.Name
			}
		}
		return "of-the-old-pod"
	}())
	e.Must(gate.Open(e.ctx, e.ns))
	w.awaitReady(shares{eu1: 1})
	e.Must(check.Equal(uses(), "second-key-value second-pull-value"))
	e.Eventually("the old copies are gone", func() error {
		// The pods' copy and the agent's own.
		return check.Equal(w.copiesOf(e.spoke(eu1)), map[string]int{"second-key-value": 2, "second-pull-value": 2})
	})
	e.Must(e.notLeaked("first-key-value", "second-key-value", "first-pull-value", "second-pull-value"))

	pods = w.requirePods()
	e.Must(e.hub.Delete(e.ctx, get[corev1.Secret](e, e.hub, "key")))
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonMissingInput, "Secret "+e.ns+"/key")
	e.Must(check.Equal(w.podUIDs(), pods), check.Equal(uses(), "second-key-value second-pull-value"))

	// The stalled workload still moves, with the hub's copy of the Secret.
	w.edit("placement: {clusterNames: [eu-2]}")
	w.await("has moved", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(check.Equal(sharesOf(status), shares{eu2: 1}), check.Equal(status.ReadyReplicas, 1))
	})
	e.Must(check.Equal(w.copiesOf(e.spoke(eu2)), map[string]int{"second-key-value": 2, "second-pull-value": 2}))

	w.delete()
	e.Eventually("every copy is gone", func() error {
		return errors.Join(check.Equal(w.copiesOf(e.hub), nil), check.Equal(w.copiesOf(e.spoke(eu1)), nil), check.Equal(w.copiesOf(e.spoke(eu2)), nil))
	})
}

func TestAPolicyThatQuotesASecretLeaksNothing(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	const value = "quoted-pull-value"
	encoded := base64.StdEncoding.EncodeToString([]byte(value))
	policy := fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}]},
  validations: [{expression: "object.?data.?KEY.orValue('') != '%[2]s'", message: "not %[1]s's %[2]s"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s, validationActions: [Deny]}}`,
		e.ns, encoded)
	e.applyOn(eu1, policy)
	e.applySecret("pull", propagateLabel, "plain")
	w := e.create("Runner", "w", "image: v1, imagePullSecrets: [{name: pull}], "+onEU1)
	w.awaitReady(shares{eu1: 1})
	e.Eventually("the policy is in force", func() error {
		probe := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: e.ns, Name: "probe"}, Data: map[string][]byte{"KEY": []byte(value)}}
		return check.Contains(fmt.Sprint(e.spoke(eu1).Create(e.ctx, probe, client.DryRunAll)), encoded)
	})

	e.applySecret("pull", propagateLabel, value)
	w.awaitProblem(eu1, v1alpha1.ProblemApplyFailed, "Secret", "refuses")
	e.Must(e.notLeaked(value))
}

func TestAnUnlabelledSecretStaysAtTheHub(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.applySecret("key", "", "private-key-value")
	w := e.create("Runner", "w", "image: manual, envFrom: [{secretRef: {name: key}}], "+onEU1)
	e.Eventually("there is a pod", func() error { return check.Equal(len(w.pods(eu1)), 1) })
	// What a kubelet says of such a pod.
	e.Must(setWaiting(e, e.spoke(eu1), &w.pods(eu1)[0], "CreateContainerConfigError", `secret "key" not found`))

	w.awaitProblem(eu1, v1alpha1.ProblemMissingConfig, `secret "key" not found`, "flotilla.dev/propagate=true")
	e.Must(check.Equal(w.copiesOf(e.hub), nil), check.Equal(w.copiesOf(e.spoke(eu1)), nil), e.absent(e.spoke(eu1), "key", &corev1.Secret{}),
		e.notLeaked("private-key-value"))

	e.kubectl("label", "secret", "key", "flotilla.dev/propagate=true")
	e.Eventually("the advice works", func() error { return check.Equal(w.copiesOf(e.spoke(eu1))["private-key-value"], 2) })
}

func TestAConfigMapEditRestartsPodsAndLeavesOneCopy(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.workload("PodSpecWorkload", "w")
	for i, value := range []string{"first", "second"} {
		e.apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, %s}, data: {KEY: %s}}", propagateLabel, value))
		if i == 0 {
			e.create("PodSpecWorkload", "w", "podSpec: {containers: [{name: c, image: v1}], volumes: [{name: v, configMap: {name: settings}}]}, "+onEU1)
		}
		e.Eventually("the pod mounts "+value, func() error {
			var copies corev1.ConfigMapList
			e.Must(e.spoke(eu1).List(e.ctx, &copies, client.InNamespace(e.ns), client.HasLabels{v1alpha1.LabelBundle}))
			pods := w.pods(eu1)
			if len(copies.Items) != 1 || len(pods) != 1 {
				return fmt.Errorf("%d copies and %d pods", len(copies.Items), len(pods))
			}
			return errors.Join(check.Equal(copies.Items[0].Data["KEY"], value), check.Equal(pods[0].Spec.Volumes[0].ConfigMap.Name, copies.Items[0].Name))
		})
	}
}

func TestAnOverrideChangesOneContainer(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("PodSpecWorkload", "w", "replicas: 3, podSpec: {containers: [{name: app, image: app}, {name: proxy, image: proxy}]}")
	before := w.awaitReady(oneEach).Revision
	untouched := w.pods(eu1)[0].UID
	images := func(spoke string) []string {
		containers := w.pods(spoke)[0].Spec.Containers
		return []string{containers[0].Image, containers[1].Image}
	}

	w.edit("overrides: [{clusterSelector: {matchLabels: {region: us}}, patch: {podSpec: {containers: [{name: proxy, image: us-proxy}]}}}]")
	e.Must(check.Equal(w.awaitReady(oneEach).Revision != before, true))
	e.Must(check.Equal(images(us1), []string{"app", "us-proxy"}), check.Equal(images(eu1), []string{"app", "proxy"}), check.Equal(w.pods(eu1)[0].UID, untouched))

	revision := w.bundle(us1).Spec.Revision
	w.edit("replicas: 6, overrides: [{patch: {podSpec: {containers: [{name: proxy, imag: other}]}}}]")
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidSpec, "spec.overrides[0].patch", "imag")
	w.await("scales on the last valid revision", func(status *v1alpha1.FleetStatus) error { return check.Equal(status.ReadyReplicas, 6) })
	e.Must(check.Equal(w.bundle(us1).Spec.Revision, revision))
}
