package e2e

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// answerWithConflicts makes a spoke answer Conflict to the creation of the test's namespace, and of the AppliedBundle
// of a workload named unstored, until the result is called. Only a webhook can choose that answer.
func (e *testEnv) answerWithConflicts(spoke string) (stop func()) {
	e.Helper()
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		response := admission.Denied("not today")
		response.Result.Code, response.Result.Reason = http.StatusConflict, metav1.StatusReasonConflict
		return response
	})})
	e.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	e.applyOn(spoke, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %[1]s}, webhooks: [{
  name: conflicts.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %[2]q, caBundle: %[3]q},
  rules: [{apiGroups: ["", flotilla.dev], apiVersions: ["*"], operations: [CREATE], resources: [namespaces, appliedbundles]}],
  matchConditions: [{name: own, expression: "request.name == '%[1]s' || request.name.startsWith('runner-unstored-')"}]}]}`,
		e.ns, server.URL, base64.StdEncoding.EncodeToString(ca)))
	stop = func() {
		e.Must(client.IgnoreNotFound(e.spoke(spoke).Delete(e.ctx, &admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: e.ns}})))
	}
	e.Cleanup(stop)
	e.Eventually("the webhook is in force", func() error {
		err := e.spoke(spoke).Create(e.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.ns}}, client.DryRunAll)
		return check.Contains(fmt.Sprint(err), "not today")
	})
	return stop
}

func TestALastingConflictOnASpokeIsAProblem(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	stop := e.answerWithConflicts(eu1)
	logged := e.logOf(e.fleet.Spoke(eu1).Agent)
	workloads := []workload{e.create("Runner", "unstored", "image: v1, "+onEU1), e.create("Runner", "unapplied", "image: v1, "+onEU1)}
	for _, w := range workloads {
		w.awaitProblem(eu1, v1alpha1.ProblemApplyFailed, "not today")
	}
	e.Eventually("both errors are logged", func() error {
		return check.Contains(logged(), "storing the Bundle on the spoke", "creating namespace "+e.ns)
	})
	stop()
	for _, w := range workloads {
		w.awaitReady(shares{eu1: 1})
	}
}
