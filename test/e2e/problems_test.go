package e2e

import (
	"errors"
	"fmt"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/names"
)

func TestAnOrderOfALaterProtocolIsDeclined(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	check, spec := s.undisturbed(w), get[appsv1.Deployment](s, s.spoke(eu1), "w").Spec
	// The hub orders nothing for a stalled workload, so the test can speak for a later hub.
	w.edit("overrides: [{patch: {imagee: v2}}]")
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidSpec)

	for _, c := range []struct {
		order string
		state v1alpha1.ShareState
	}{{"replicas: 1", v1alpha1.ShareFailing}, {"replicas: 3", v1alpha1.ShareFailing}, {"replicas: 0, remove: true", v1alpha1.ShareRemoving}} {
		b := w.bundle(eu1)
		s.patch(s.hub, b, fmt.Sprintf("{spec: {minProtocol: %d, %s}}", v1alpha1.Protocol+1, c.order))
		s.eventually("the agent answers", func() error { return equal(w.bundle(eu1).Status.ObservedGeneration, b.Generation) })
		w.await("says to upgrade the agent", func(status *v1alpha1.FleetStatus) error {
			return errors.Join(hasProblem(status.Problems, eu1, v1alpha1.ProblemAgentTooOld, "Upgrade the agent"), equal(rowOf(status, eu1).State, c.state))
		})
		answer := w.bundle(eu1).Status
		s.must(errors.Join(equal(answer.Ready, false), equal(answer.Removed, false), equal(answer.ReadyReplicas, 1)))
	}
	// This drift costs no pod.
	s.tamper(`{"metadata":{"labels":{"flotilla.dev/bundle":null}}}`)
	s.awaitRepair(spec)

	// After a downgrade, an agent holds what a later one accepted.
	held := &v1alpha1.AppliedBundle{ObjectMeta: metav1.ObjectMeta{Namespace: names.AgentNamespace, Name: w.bundle(eu1).Name}}
	s.patch(s.spoke(eu1), held, fmt.Sprintf("{spec: {minProtocol: %d, replicas: 3}}", v1alpha1.Protocol+1))
	s.awaitBeats(eu1, 2)
	s.must(equal(get[appsv1.Deployment](s, s.spoke(eu1), "w").Spec, spec))

	w.edit("overrides: null")
	s.must(equal(w.awaitReady(shares{eu1: 1}).Problems, nil))
	check()
}

func TestARefusedReportArrivesWithoutItsDetails(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	s.apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [flotilla.dev], apiVersions: ["*"], operations: [UPDATE], resources: [bundles/status], resourceNames: [%[2]s]}]},
  validations: [{expression: "!has(object.status.podStatuses)"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s, validationActions: [Deny]}}`,
		s.ns, w.bundle(eu1).Name))
	awaitPolicy := func(inForce bool) {
		s.Helper()
		s.eventually("the API server has caught up", func() error {
			err := s.hub.Status().Patch(s.ctx, w.bundle(eu1), merge(`{"status":{"podStatuses":[{"name":"probe","ready":true}]}}`), client.DryRunAll)
			return equal(apierrors.IsInvalid(err), inForce)
		})
	}
	awaitPolicy(true)

	w.edit("replicas: 2")
	w.awaitProblem(eu1, v1alpha1.ProblemReportRefused, "agent's log")
	s.awaitBeats(eu1, 2)
	s.must(equal(w.awaitReady(shares{eu1: 2}).ReadyReplicas, 2))

	s.must(s.hub.Delete(s.ctx, &admissionregistrationv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: s.ns}}))
	awaitPolicy(false)
	w.edit("replicas: 1")
	s.must(equal(w.awaitReady(shares{eu1: 1}).Problems, nil))
}

func TestACopyThatBlocksARemovalIsNamed(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	twin := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "copy"}, Spec: get[appsv1.Deployment](s, s.spoke(eu1), "w").Spec}
	s.must(s.spoke(eu1).Create(s.ctx, twin))
	w.await("sees the copy's pod", func(status *v1alpha1.FleetStatus) error { return equal(status.Replicas, 2) })

	s.must(s.hub.Delete(s.ctx, w.object()))
	w.awaitProblem(eu1, v1alpha1.ProblemRemovalBlocked, "ReplicaSet copy-")
	s.must(equal(len(w.pods(eu1)), 1))
	s.must(s.spoke(eu1).Delete(s.ctx, twin))
	s.eventually("the workload is gone", func() error { return s.absent(s.hub, "w", w.object()) })
}
