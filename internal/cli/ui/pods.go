package ui

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

const (
	// maxClustersAsked bounds the writes at the hub: each cluster's answer takes about six.
	maxClustersAsked = 3
	podsPerCluster   = 20
)

// clusterPods is one cluster's answer, or the pods that the status names in its place.
type clusterPods struct {
	Cluster string
	Pods    lists.Page[view.Pod]
	// Failure says why the cluster didn't answer. Its pods' logs can't be read either.
	Failure string
	// Transient is true if the failure may end with no change in the workload's status.
	Transient bool
	Warnings  view.Warnings
}

// sharesToAsk picks the share on the chosen cluster, or else the most urgent ones.
func sharesToAsk(w *view.Workload, on string) []view.Share {
	if share := w.ShareOn(on); share != nil {
		return []view.Share{*share}
	}
	return lists.PageOf(w.SharesByUrgency(), 1, maxClustersAsked).Items
}

// podsKey changes when the status suggests that the pods have. The script asks again only then.
func podsKey(w *view.Workload, on string) string {
	return fmt.Sprint(lists.Map(sharesToAsk(w, on), func(s view.Share) string {
		problems := lists.Map(s.Problems, func(p v1alpha1.Problem) string { return fmt.Sprint(p.Reason, p.Count, p.Pod) })
		return fmt.Sprintln(s.Name, s.State, s.Revision, s.Replicas, s.ReadyReplicas, s.UpdatedReplicas, s.StoppingReplicas, problems)
	}))
}

func (s *Server) podsPage(r *http.Request, p *page) content {
	listed := p.Workload(referenceIn(p.Query))
	if listed == nil {
		return p.missing("such workload")
	}
	p.template = "pods"
	w := &s.details(p, listed).Workload
	shares := sharesToAsk(w, p.Query.Get("on"))
	answers := make([]clusterPods, len(shares))
	var wg sync.WaitGroup
	for i, share := range shares {
		wg.Go(func() { answers[i] = s.podsOf(r.Context(), p, w, share) })
	}
	wg.Wait()
	return struct {
		*page
		W        *view.Workload
		Answers  []clusterPods
		AskAgain bool
		// Failures groups the clusters that didn't answer by the reason.
		Failures [][]clusterPods
	}{p, w, answers, slices.ContainsFunc(answers, func(a clusterPods) bool { return a.Transient }), lists.GroupBy(
		slices.DeleteFunc(slices.Clone(answers), func(a clusterPods) bool { return a.Failure == "" }),
		func(a clusterPods) string { return a.Failure },
	)}
}

func (s *Server) podsOf(ctx context.Context, p *page, w *view.Workload, share view.Share) clusterPods {
	result, pods := clusterPods{Cluster: share.Name}, share.NamedPods()
	switch {
	case !w.RunsPods():
		result.Failure = "A ResourceBundleState gives no access to pods or logs."
	case p.Err != nil:
		result.Failure, result.Transient = "The hub can't be read.", true
	default:
		switch answer, err := s.source.Pods(ctx, w, share.Name); {
		case err != nil:
			result.Failure, result.Transient = explain(err, w), !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err)
		case len(answer.Failures) > 0:
			f := answer.Failures[0]
			result.Failure = f.Reason + ": " + f.Message
			result.Transient = slices.Contains([]string{v1alpha1.QueryTimeout, v1alpha1.QueryTooMany, v1alpha1.QueryHubError}, f.Reason)
		default:
			pods, result.Warnings = answer.Pods, answer.Warnings
		}
	}
	slices.SortStableFunc(pods, func(a, b view.Pod) int { return cmp.Compare(podSeverity(a), podSeverity(b)) })
	result.Pods = lists.PageOf(pods, 1, podsPerCluster)
	return result
}

func podSeverity(pod view.Pod) view.Severity {
	switch {
	case pod.Reason != "":
		return view.SeverityError
	case pod.Ready || pod.Status == "Succeeded":
		return view.SeverityOK
	default:
		return view.SeverityWaiting
	}
}

// explain spares the user an API server's words for a missing right.
func explain(err error, w *view.Workload) string {
	if apierrors.IsForbidden(err) {
		return "You may not ask clusters for pods or logs: that needs the edit role in namespace " + w.Namespace + "."
	}
	return err.Error()
}
