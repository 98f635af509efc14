package argocd_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/deploy"
)

// evaluate runs the script on an object of generation 2, in the interpreter that Argo CD embeds.
func evaluate(t *testing.T, status string) (health, message string) {
	t.Helper()
	vm := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer vm.Close()
	lua.OpenBase(vm)
	if err := vm.DoString("obj = {metadata = {generation = 2}, status = " + status + "}"); err != nil {
		t.Fatal(err)
	}
	if err := vm.DoFile("health.lua"); err != nil {
		t.Fatal(err)
	}
	result := vm.Get(-1)
	return vm.GetField(result, "status").String(), vm.GetField(result, "message").String()
}

func statusOf(generation int, ready, stalled, reason string) string {
	return fmt.Sprintf(`{observedGeneration = %d, conditions = {
		{type = "Ready", status = %q, reason = %q, message = "why"}, {type = "Stalled", status = %q, reason = %[3]q, message = "why"},
	}}`, generation, ready, reason, stalled)
}

func TestHealthFollowsTheConditions(t *testing.T) {
	for _, c := range []struct{ reason, ready, stalled, want string }{
		{v1alpha1.ReasonReady, "True", "False", "Healthy"},
		{v1alpha1.ReasonHeartbeat, "True", "False", "Healthy"},
		{v1alpha1.ReasonProgressing, "False", "False", "Progressing"},
		{v1alpha1.ReasonRemoving, "False", "False", "Progressing"},
		{v1alpha1.ReasonNeverJoined, "False", "False", "Progressing"},
		{v1alpha1.ReasonNothingMatches, "False", "False", "Progressing"},
		{v1alpha1.ReasonAwaitingApproval, "False", "False", "Suspended"},
		{v1alpha1.ReasonPaused, "False", "False", "Suspended"},
		{v1alpha1.ReasonClusterSilent, "Unknown", "False", "Unknown"},
		{v1alpha1.ReasonSilent, "Unknown", "False", "Unknown"},
		{v1alpha1.ReasonFailing, "False", "False", "Degraded"},
		{v1alpha1.ReasonUnplaced, "False", "False", "Degraded"},
		{v1alpha1.ReasonHubError, "False", "False", "Degraded"},
		{v1alpha1.ReasonSetupFailed, "False", "False", "Degraded"},
		{v1alpha1.ReasonScalingDisabled, "True", "False", "Healthy"},
		{v1alpha1.ReasonFailedGetResourceMetric, "False", "False", "Progressing"},
		{v1alpha1.UsageNoMetricsAPI, "False", "False", "Degraded"},
		{v1alpha1.UsageForbidden, "False", "False", "Degraded"},
		{v1alpha1.UsageFailing, "False", "False", "Degraded"},
		{v1alpha1.ProblemAgentTooOld, "False", "False", "Degraded"},
		{v1alpha1.ReasonFailedUpdateScale, "False", "False", "Degraded"},
		{v1alpha1.ReasonInvalidSpec, "False", "True", "Degraded"},
		{v1alpha1.ReasonRolledBack, "False", "True", "Degraded"},
	} {
		if health, message := evaluate(t, statusOf(2, c.ready, c.stalled, c.reason)); health != c.want || message != "why" {
			t.Errorf("%s is %s (%s), want %s with the condition's message", c.reason, health, message, c.want)
		}
	}
}

func TestHealthOfAKindWithNoStalledCondition(t *testing.T) {
	if health, _ := evaluate(t, `{observedGeneration = 2, conditions = {{type = "Ready", status = "True"}}}`); health != "Healthy" {
		t.Errorf("health is %s", health)
	}
}

func TestHealthWaitsForTheHub(t *testing.T) {
	for _, status := range []string{
		"nil", "{observedGeneration = -1}", "{observedGeneration = 2}",
		statusOf(1, "True", "False", v1alpha1.ReasonReady), statusOf(1, "False", "True", v1alpha1.ReasonInvalidSpec),
	} {
		if health, _ := evaluate(t, status); health != "Progressing" {
			t.Errorf("%s is %s", status, health)
		}
	}
}

func TestEveryKindThatUsersApplyGetsTheScript(t *testing.T) {
	component, err := os.ReadFile("kustomization.yaml")
	if err != nil {
		t.Fatal(err)
	}
	objects, err := deploy.Hub.Objects()
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range objects {
		kind, isCRD, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
		if isCRD && kind != "Bundle" && kind != "PodQuery" && kind != "UsageReport" && !strings.Contains(string(component), "health.flotilla.dev_"+kind+"=health.lua\n") {
			t.Errorf("kustomization.yaml lacks %s", kind)
		}
	}
}
