package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

func TestPlanForeseesAQuotaThatNoTenantCanEdit(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	const quota = `{apiVersion: flotilla.dev/v1alpha1, kind: FleetQuota, metadata: {name: team}, spec: {hard: {pods: "9", requests.cpu: "1"}}}`
	const runner = `{apiVersion: flotilla.dev/v1alpha1, kind: Runner, metadata: {name: ci}, spec: {image: v1, replicas: 14, resources: {requests: {cpu: 100m}}}}`
	plan := func(manifest string) string {
		out, err := e.fleet.Kubectl(e.ctx, manifest, "flotilla", "plan", "--namespace", e.ns, "-f", "-")
		e.Must(err)
		e.Log(out)
		return out
	}
	e.apply(quota)
	const why = "No cluster for 5 replicas. eu-1, eu-2, us-1: FleetQuota team (pods: 9) has no room for another replica."
	e.Must(check.ContainsWords(plan(runner), why))

	tenant := e.userWith("admin")
	e.Eventually("the quota has a status", func() error {
		return check.ContainsWords(e.kubectl("get", "fleetquotas"), "team pods: 0/9, requests.cpu: 0/1 False False")
	})
	e.apply(runner)
	e.workload("Runner", "ci").awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonFleetQuotaExceeded, why)
	e.Eventually("status shows the use", func() error {
		out, _ := tenant.run("status")
		return check.ContainsWords(out, "9/14 FleetQuotaExceeded 3/3 3/3 3/3", "9/9 WorkloadsWaiting", "900m/1")
	})
	e.Must(
		check.ContainsWords(plan(strings.Replace(runner, "100m", "200m", 1)), "waits, since its pods would pass FleetQuota team (requests.cpu: 1)", "3 to restart"),
		check.ContainsWords(plan(strings.Replace(runner, "name: ci", "name: other", 1)), "No cluster for 14 replicas"),
		check.ContainsWords(plan(strings.Replace(quota, `"9"`, `"20"`, 1)), "9 → 10 replicas", "FleetQuota team (requests.cpu: 1)"),
	)

	for _, args := range [][]string{
		{"patch", "fleetquota/team", "--type=merge", "-p", `{"spec":{"hard":{"pods":"99"}}}`},
		{"patch", "fleetquota/team", "--type=merge", "--subresource=status", "-p", `{"status":{"used":{"pods":"0"}}}`},
		{"delete", "fleetquota/team"},
	} {
		if _, err := e.fleet.Kubectl(e.ctx, "", append(args, "--namespace", e.ns, "--as", tenant.name)...); err == nil || !strings.Contains(err.Error(), "Forbidden") {
			t.Errorf("%s by the namespace's admin gave %v", args, err)
		}
	}
}
