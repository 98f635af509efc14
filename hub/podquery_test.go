package hub

import (
	"errors"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
)

func TestQueriesAreRefusedLimitedAndDeleted(t *testing.T) {
	e := newEnv(t)
	a := e.join("a", neverSilent)
	e.deploy("image: v1", a)
	own := v1alpha1.WorkloadReference{Kind: "Runner", Namespace: e.namespace, Name: "w"}
	create := func(namespace string, workload v1alpha1.WorkloadReference, cluster string) *v1alpha1.PodQuery {
		q := &v1alpha1.PodQuery{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "q-"},
			Spec:       v1alpha1.PodQuerySpec{Type: v1alpha1.QueryPods, Workload: workload, Cluster: cluster, PublicKey: "key"},
		}
		must(t, e.admin.Create(e.ctx, q))
		return q
	}
	// The clock stands still, so each failure comes at once.
	expect := func(reason string, q *v1alpha1.PodQuery) {
		t.Helper()
		e.pollUntil(e.clock.Now(), "the query is "+reason, func() error { return errors.Join(e.get(q), equal(q.Status.Reason, reason)) })
	}
	count := func(want int, opts ...client.ListOption) func() error {
		return func() error {
			var list v1alpha1.PodQueryList
			return errors.Join(e.admin.List(e.ctx, &list, opts...), equal(len(list.Items), want))
		}
	}
	report := func(fields string) {
		must(t, a.agent.Status().Patch(e.ctx, a.object(), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{%s}}`, fields))))
		a.reconcileNow()
	}

	expect(v1alpha1.QueryAgentTooOld, create(e.namespace, own, a.name))
	report(`"protocol":2`)
	expect(v1alpha1.QueryNotEnabled, create(e.namespace, own, a.name))
	report(`"features":["Logs"]`)
	expect(v1alpha1.QueryInvalid, create(metav1.NamespaceDefault, own, a.name))
	expect(v1alpha1.QueryPodNotFound, create(e.namespace, own, "other"))

	e.eventually("a query that would outlive its deletion is refused", func() error {
		q := &v1alpha1.PodQuery{
			ObjectMeta: metav1.ObjectMeta{Namespace: e.namespace, Name: "q", Finalizers: []string{"example.com/stay"}},
			Spec:       v1alpha1.PodQuerySpec{Type: v1alpha1.QueryPods, Workload: own, Cluster: a.name},
		}
		return equal(apierrors.IsForbidden(e.admin.Create(e.ctx, q, client.DryRunAll)), true)
	})

	var open *v1alpha1.PodQuery
	for range podquery.MaxOpen {
		open = create(e.namespace, own, a.name)
	}
	copies := client.InNamespace("flotilla-cluster-" + a.name)
	e.pollUntil(e.clock.Now(), "the cluster has the queries", count(podquery.MaxOpen, copies))
	expect(v1alpha1.QueryTooMany, create(e.namespace, own, a.name))
	must(t, e.admin.Delete(e.ctx, open))
	e.pollUntil(e.clock.Now(), "a deleted query's copy goes", count(podquery.MaxOpen-1, copies))
	open = create(e.namespace, own, a.name)
	e.pollUntil(e.clock.Now(), "its place is free", count(podquery.MaxOpen, copies))

	started := e.clock.Now()
	e.clock.Step(podquery.Timeout)
	e.retryUntil("the query times out", func() error { return errors.Join(e.get(open), equal(open.Status.Reason, v1alpha1.QueryTimeout)) })
	e.clock.SetTime(started.Add(time.Minute - time.Second))
	e.pollUntil(started.Add(time.Minute), "no query is left", count(0))
}
