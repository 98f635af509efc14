package kubelet

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	webhookName = "gate.fleet.flotilla.dev"
	// probePod is always held, and only ever created as a dry run.
	probePod = "fleet-gate-probe"
)

// Reinstall registers the webhook and waits until the API server calls it. It is for a cluster that was
// restored or rebuilt, and does nothing before the first Hold.
func (g *Gate) Reinstall(ctx context.Context) error {
	g.mu.Lock()
	server := g.server
	g.mu.Unlock()
	if server == nil {
		return nil
	}
	if err := client.IgnoreAlreadyExists(g.client.Create(ctx, registration(server))); err != nil {
		return fmt.Errorf("registering the webhook that holds pods: %w", err)
	}
	err := wait.PollUntilContextTimeout(ctx, pollInterval, gateTimeout, true, func(ctx context.Context) (bool, error) {
		probe := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: probePod},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.com/probe"}}},
		}
		err := g.client.Create(ctx, probe, client.DryRunAll)
		return metav1.HasLabel(probe.ObjectMeta, HeldLabel), err
	})
	if err != nil {
		return fmt.Errorf("waiting for the API server to call the webhook that holds pods: %w", err)
	}
	return nil
}

func registration(server *httptest.Server) *registrationv1.MutatingWebhookConfiguration {
	return &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: webhookName},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: webhookName,
			ClientConfig: registrationv1.WebhookClientConfig{
				URL:      new(server.URL),
				CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
			AdmissionReviewVersions: []string{"v1"},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			TimeoutSeconds:          new(int32(30)),
		}},
	}
}

func (g *Gate) serve() *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(g.admit))
	// A burst of pods then shares one connection.
	server.EnableHTTP2 = true
	// An API server that is killed drops its connections, which isn't worth logging.
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	return server
}

func (g *Gate) admit(w http.ResponseWriter, r *http.Request) {
	var (
		review admissionv1.AdmissionReview
		pod    metav1.PartialObjectMetadata
	)
	if json.NewDecoder(r.Body).Decode(&review) != nil || review.Request == nil || json.Unmarshal(review.Request.Object.Raw, &pod) != nil {
		http.Error(w, "not a review of a pod", http.StatusBadRequest)
		return
	}
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if pod.Name == probePod || g.covers(review.Request.Namespace) {
		path, value := "/metadata/labels/"+strings.ReplaceAll(HeldLabel, "/", "~1"), `"true"`
		if len(pod.Labels) == 0 {
			path, value = "/metadata/labels", fmt.Sprintf(`{%q:"true"}`, HeldLabel)
		}
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		response.Patch = fmt.Appendf(nil, `[{"op":"add","path":%q,"value":%s}]`, path, value)
	}
	w.Header().Set("Content-Type", "application/json")
	// If this fails, the API server refuses the pod and says why.
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
}
