// Package podquery passes each PodQuery from a workload's namespace to a cluster's, passes the answer back, and
// deletes both. It can't read the answers.
package podquery

import (
	"context"
	"errors"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
)

const (
	// lifetime is how long a query lasts if its creator doesn't delete it.
	lifetime = podquery.Timeout + 10*time.Second
	// maxBudgetWait leaves an agent enough of the timeout.
	maxBudgetWait = 10 * time.Second
	// recheck is how soon a waiting query notices that its cluster is Silent.
	recheck = time.Second
	// annotationOrigin, on the copy in a cluster's namespace, is the NAMESPACE/NAME of the user's query.
	annotationOrigin = "flotilla.dev/query"
	byOrigin         = "origin"
)

type reconciler struct {
	client  client.Client
	clock   clock.PassiveClock
	tracker *tracker
	budget  *budget
}

// Setup adds the controller to mgr.
func Setup(ctx context.Context, mgr manager.Manager, clk clock.WithDelayedExecution) error {
	err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.PodQuery{}, byOrigin, func(q client.Object) []string {
		if origin, isCopy := originOf(q); isCopy {
			return []string{origin.String()}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).Named("podquery").
		Watches(&v1alpha1.PodQuery{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, q client.Object) []reconcile.Request {
			origin, _ := originOf(q)
			return []reconcile.Request{{NamespacedName: origin}}
		})).
		WithOptions(process.TenantOptions(clk, 4, func(req reconcile.Request) string { return req.Namespace })).
		Complete(&reconciler{client: mgr.GetClient(), clock: clk, tracker: newTracker(), budget: newBudget()})
}

// originOf returns the key of a copy's original, or else the query's own key.
func originOf(q client.Object) (_ client.ObjectKey, isCopy bool) {
	_, inClusterNamespace := names.ClusterOf(q.GetNamespace())
	if namespace, name, ok := strings.Cut(q.GetAnnotations()[annotationOrigin], "/"); ok && inClusterNamespace {
		return client.ObjectKey{Namespace: namespace, Name: name}, true
	}
	return client.ObjectKeyFromObject(q), false
}

// Trim is the cache's transform for PodQueries. A tenant can make its own queries large, and the hub needs little of them.
func Trim(in any) (any, error) {
	if q, ok := in.(*v1alpha1.PodQuery); ok {
		if _, isCopy := originOf(q); !isCopy {
			q.ObjectMeta = metav1.ObjectMeta{Namespace: q.Namespace, Name: q.Name, UID: q.UID, ResourceVersion: q.ResourceVersion, DeletionTimestamp: q.DeletionTimestamp}
			q.Status.Answer = ""
		}
	}
	return process.TrimMetadata(in)
}

func copyName(q *v1alpha1.PodQuery) string { return "query-" + names.Hash(20, string(q.UID)) }

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (res reconcile.Result, err error) {
	// 1. Observe the query and its copy.
	q, err := cached.Get(ctx, r.client, req.NamespacedName, &v1alpha1.PodQuery{})
	if err != nil {
		return res, err
	}
	var copies v1alpha1.PodQueryList
	if err := r.client.List(ctx, &copies, client.MatchingFields{byOrigin: req.String()}, client.UnsafeDisableDeepCopy); err != nil {
		return res, err
	}

	// 2. Advance the query.
	var needed string
	if q == nil {
		r.tracker.forget(req.NamespacedName)
	} else {
		p := r.tracker.get(q, r.clock.Now())
		if res.RequeueAfter, err = r.advance(ctx, q, p, copies.Items); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		if !p.ended {
			needed = copyName(q)
		}
	}

	// 3. Delete the copy once nobody waits for it.
	for i := range copies.Items {
		if c := &copies.Items[i]; c.Name != needed {
			err = errors.Join(err, client.IgnoreNotFound(r.client.Delete(ctx, c.DeepCopy())))
		}
	}
	return res, err
}

// advance takes a query's next step, and returns when to take another.
func (r *reconciler) advance(ctx context.Context, q *v1alpha1.PodQuery, p *progress, copies []v1alpha1.PodQuery) (time.Duration, error) {
	age := r.clock.Since(p.firstSeen)
	p.ended = p.ended || q.Status.Reason != "" || q.DeletionTimestamp != nil || age >= lifetime
	switch {
	case q.DeletionTimestamp != nil:
		return 0, nil
	case age >= lifetime:
		return 0, client.IgnoreNotFound(r.client.Delete(ctx, q.DeepCopy(), client.Preconditions{UID: &q.UID}))
	case p.ended:
		return lifetime - age, nil
	}
	status, err := r.result(ctx, q, p, copies)
	if err != nil || status.Reason == "" {
		return recheck, err
	}
	if err := statuswriter.Replace(ctx, r.client, q.DeepCopy(), status); err != nil {
		return 0, err
	}
	p.ended = true
	r.budget.charge(q.Namespace, len(status.Answer), r.clock.Now())
	return lifetime - age, nil
}

// result returns a query's final status. Until there is one, it makes sure that the cluster has a copy.
func (r *reconciler) result(ctx context.Context, q *v1alpha1.PodQuery, p *progress, copies []v1alpha1.PodQuery) (none v1alpha1.PodQueryStatus, err error) {
	for i := range copies {
		if c := &copies[i]; c.Name == copyName(q) && c.Status.Reason != "" {
			return c.Status, nil
		}
	}
	rc, err := r.clusterOf(ctx, q)
	if err != nil {
		return none, err
	}
	switch failure := refusal(q, rc); {
	case failure != nil:
		return failure.Status(), nil
	case !r.tracker.admit(q.Namespace, p):
		return podquery.Failf(v1alpha1.QueryTooMany, "Namespace %s has %d queries open already.", q.Namespace, podquery.MaxOpen).Status(), nil
	case !p.forwarded && r.budget.spent(q.Namespace, r.clock.Now()):
		if r.clock.Since(p.firstSeen) < maxBudgetWait {
			return none, nil
		}
		return podquery.Failf(v1alpha1.QueryTooMany, "Namespace %s has read too much in the last minutes.", q.Namespace).Status(), nil
	case r.clock.Since(p.firstSeen) >= podquery.Timeout:
		return podquery.Failf(v1alpha1.QueryTimeout, "%s didn't answer within %s.", rc.Name, podquery.Timeout).Status(), nil
	case p.forwarded:
		return none, nil
	}
	err = client.IgnoreAlreadyExists(r.client.Create(ctx, &v1alpha1.PodQuery{Spec: *q.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace: names.ClusterNamespace(rc.Name), Name: copyName(q), Annotations: map[string]string{annotationOrigin: client.ObjectKeyFromObject(q).String()},
	}}))
	if p.forwarded = err == nil; err != nil {
		return podquery.Failf(v1alpha1.QueryHubError, "The hub can't pass the query on: %v", err).Status(), nil
	}
	return none, nil
}

// clusterOf returns the query's RemoteCluster if the workload has a Bundle there, and otherwise nil.
func (r *reconciler) clusterOf(ctx context.Context, q *v1alpha1.PodQuery) (*v1alpha1.RemoteCluster, error) {
	key := client.ObjectKey{Namespace: names.ClusterNamespace(q.Spec.Cluster), Name: names.Bundle(q.Spec.Workload)}
	if bundle, err := cached.Get(ctx, r.client, key, &v1alpha1.Bundle{}); bundle == nil {
		return nil, err
	}
	return cached.Get(ctx, r.client, client.ObjectKey{Name: q.Spec.Cluster}, &v1alpha1.RemoteCluster{})
}
