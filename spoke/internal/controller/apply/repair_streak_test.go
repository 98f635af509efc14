package apply

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/internal/spoketest"
)

// runnerDeployment is what the hub would render for a Runner named w.
const runnerDeployment = `{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "w"}, "spec": {
	"selector": {"matchLabels": {"app": "w"}},
	"template": {"metadata": {"labels": {"app": "w"}}, "spec": {"containers": [{"name": "c", "image": "app:1"}]}}}}`

func TestAContestedFieldBacksOffAndClearsAfterTwoQuietMinutes(t *testing.T) {
	clk := clocktesting.NewFakeClock(time.Now())
	e := spoketest.Start(t, clk)
	spoke := e.Connect("self")
	// No controller runs: the test calls Reconcile itself.
	r := newReconciler(e.Manager, clk)
	const share = 2
	workload := v1alpha1.WorkloadReference{Kind: "Runner", Namespace: "team", Name: "w"}
	applied := &v1alpha1.AppliedBundle{
		ObjectMeta: metav1.ObjectMeta{Namespace: names.AgentNamespace, Name: names.Bundle(workload)},
		Spec: v1alpha1.AppliedBundleSpec{Source: v1alpha1.BundleSource{UID: "b", Generation: 1}, BundleSpec: v1alpha1.BundleSpec{
			Workload: workload, Replicas: share, IssuedAt: metav1.NowMicro(),
			Rendered: v1alpha1.Rendered{
				Objects:     []runtime.RawExtension{{Raw: []byte(runnerDeployment)}},
				ScaleTarget: &v1alpha1.ObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "w"},
			},
		}},
	}
	e.Must(e.Admin.Create(t.Context(), applied))
	e.AwaitCached(spoke, applied)

	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: workload.Namespace, Name: workload.Name}}
	scaleUp := func() {
		t.Helper()
		e.Must(e.Admin.Patch(t.Context(), deployment, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":9}}`))))
		e.AwaitCached(spoke, deployment)
	}
	type result struct {
		repaired, contested bool
		requeueAfter        time.Duration
	}
	expect := func(when string, want result) {
		t.Helper()
		req := mcreconcile.Request{ClusterName: "self"}
		req.Name = applied.Name
		res, err := r.Reconcile(t.Context(), req)
		e.Must(err)
		e.Must(e.Admin.Get(t.Context(), client.ObjectKeyFromObject(deployment), deployment))
		latest, _ := spoke.Outcomes.Get(applied.Name, protocol.VersionOf(applied))
		got := result{
			repaired:     *deployment.Spec.Replicas == share,
			contested:    slices.ContainsFunc(latest.Problems, func(p v1alpha1.Problem) bool { return p.Reason == v1alpha1.ProblemFieldContested }),
			requeueAfter: res.RequeueAfter,
		}
		if got != want || latest.Done != want.repaired {
			t.Fatalf("%s: got %+v, want %+v; the outcome is %+v", when, got, want, latest)
		}
	}
	healthy, contested := result{repaired: true}, result{repaired: true, contested: true, requeueAfter: 2 * time.Minute}
	expect("at the first apply", healthy)

	for repair := 1; repair <= 25; repair++ {
		scaleUp()
		if repair < 5 {
			expect(fmt.Sprint("at repair ", repair), healthy)
		} else {
			expect(fmt.Sprint("at repair ", repair), contested)
		}
	}

	for _, seconds := range []int{1, 2, 4, 8, 16, 32, 60, 60} {
		backoff := time.Duration(seconds) * time.Second
		scaleUp()
		expect("as a backoff begins", result{contested: true, requeueAfter: backoff})
		clk.Step(backoff - time.Millisecond)
		expect("just before the backoff ends", result{contested: true, requeueAfter: time.Millisecond})
		clk.Step(time.Millisecond)
		expect("as the backoff ends", contested)
	}

	clk.Step(2*time.Minute - time.Millisecond)
	expect("just before two quiet minutes end", result{repaired: true, contested: true, requeueAfter: time.Millisecond})
	clk.Step(time.Millisecond)
	expect("after two quiet minutes", healthy)
	scaleUp()
	expect("at the first repair of a new streak", healthy)
}
