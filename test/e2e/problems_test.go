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
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

func TestABundleOfALaterProtocolIsDeclined(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	verify, spec := e.expectSamePods(w), get[appsv1.Deployment](e, e.spoke(eu1), "w").Spec
	// The hub doesn't write the Bundles of a workload with no valid revision, so the test can write them as a newer hub would.
	w.edit("overrides: [{patch: {imagee: v2}}]")
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidSpec)
	e.Must(e.hub.Delete(e.ctx, &e.revisions()[0]))
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionUnknown, v1alpha1.ReasonInvalidSpec)

	for _, c := range []struct {
		spec  string
		state v1alpha1.ShareState
	}{{"replicas: 1", v1alpha1.ShareFailing}, {"replicas: 3", v1alpha1.ShareFailing}, {"replicas: 0, remove: true", v1alpha1.ShareRemoving}} {
		b := w.bundle(eu1)
		e.patch(e.hub, b, fmt.Sprintf("{spec: {minProtocol: %d, %s}}", v1alpha1.Protocol+1, c.spec))
		e.Eventually("the agent observes the generation", func() error { return check.Equal(w.bundle(eu1).Status.ObservedGeneration, b.Generation) })
		w.await("says to upgrade the agent", func(status *v1alpha1.FleetStatus) error {
			return errors.Join(hasProblem(status.Problems, eu1, v1alpha1.ProblemAgentTooOld, "Upgrade the agent"), check.Equal(rowOf(status, eu1).State, c.state))
		})
		report := w.bundle(eu1).Status
		e.Must(check.Equal(report.Ready, false), check.Equal(report.Removed, false), check.Equal(report.ReadyReplicas, 1))
	}
	// This drift costs no pod.
	e.editDeployment(`{"metadata":{"labels":{"flotilla.dev/bundle":null}}}`)
	e.awaitRepair(spec)

	// After a downgrade, the AppliedBundle has a spec that a newer agent accepted.
	applied := &v1alpha1.AppliedBundle{ObjectMeta: metav1.ObjectMeta{Namespace: names.AgentNamespace, Name: w.bundle(eu1).Name}}
	e.patch(e.spoke(eu1), applied, fmt.Sprintf("{spec: {minProtocol: %d, replicas: 3}}", v1alpha1.Protocol+1))
	e.awaitHeartbeats(eu1, 2)
	e.Must(check.Equal(get[appsv1.Deployment](e, e.spoke(eu1), "w").Spec, spec))

	w.edit("overrides: null")
	e.Must(check.Equal(w.awaitReady(shares{eu1: 1}).Problems, nil))
	verify()
}

func TestARefusedReportArrivesWithoutItsDetails(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	e.apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [flotilla.dev], apiVersions: ["*"], operations: [UPDATE], resources: [bundles/status], resourceNames: [%[2]s]}]},
  validations: [{expression: "!has(object.status.podStatuses)"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s, validationActions: [Deny]}}`,
		e.ns, w.bundle(eu1).Name))
	awaitPolicy := func(inForce bool) {
		e.Helper()
		e.Eventually("the API server has caught up", func() error {
			err := e.hub.Status().Patch(e.ctx, w.bundle(eu1), mergePatch(`{"status":{"podStatuses":[{"name":"probe","ready":true}]}}`), client.DryRunAll)
			return check.Equal(apierrors.IsInvalid(err), inForce)
		})
	}
	awaitPolicy(true)

	w.edit("replicas: 2")
	w.awaitProblem(eu1, v1alpha1.ProblemReportRefused, "agent's log")
	e.awaitHeartbeats(eu1, 2)
	e.Must(check.Equal(w.awaitReady(shares{eu1: 2}).ReadyReplicas, 2))

	e.Must(e.hub.Delete(e.ctx, &admissionregistrationv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: e.ns}}))
	awaitPolicy(false)
	w.edit("replicas: 1")
	e.Must(check.Equal(w.awaitReady(shares{eu1: 1}).Problems, nil))
}

func TestACopyThatBlocksARemovalIsNamed(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	twin := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: e.ns, Name: "copy"}, Spec: get[appsv1.Deployment](e, e.spoke(eu1), "w").Spec}
	e.Must(e.spoke(eu1).Create(e.ctx, twin))
	w.await("sees the copy's pod", func(status *v1alpha1.FleetStatus) error { return check.Equal(status.Replicas, 2) })

	e.Must(e.hub.Delete(e.ctx, w.object()))
	w.awaitProblem(eu1, v1alpha1.ProblemRemovalBlocked, "ReplicaSet copy-")
	e.Must(check.Equal(len(w.pods(eu1)), 1))
	e.Must(e.spoke(eu1).Delete(e.ctx, twin))
	e.Eventually("the workload is gone", func() error { return e.absent(e.hub, "w", w.object()) })
}
