// Package query asks spokes for a workload's pods, events and logs, through PodQueries at the hub.
package query

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

const (
	// parallelQueries leaves most of a namespace's limit to its other users.
	parallelQueries = podquery.MaxOpen / 4
	// answerTimeout is a little longer than the hub's own.
	answerTimeout = podquery.Timeout + 5*time.Second
	deleteTimeout = 2 * time.Second
	retryDelay    = time.Second
)

// Client may be used concurrently.
type Client struct{ hub client.WithWatch }

// New returns a client for a hub. It uses no discovery, so it starts at once.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.Timeout, config.QPS = 0, -1
	scheme, mapper := runtime.NewScheme(), meta.NewDefaultRESTMapper(nil)
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	mapper.Add(v1alpha1.GroupVersion.WithKind("PodQuery"), meta.RESTScopeNamespace)
	hub, err := client.NewWithWatch(config, client.Options{Scheme: scheme, Mapper: mapper, Log: klog.Background()})
	return &Client{hub: hub}, err
}

// ask sends one query. If the hub or the agent refuses it, the error is a *podquery.FailureError.
func (c *Client) ask(ctx context.Context, spec v1alpha1.PodQuerySpec) (none podquery.Answer, err error) {
	key, public, err := podquery.NewKey()
	if err != nil {
		return none, err
	}
	spec.PublicKey = public
	q := &v1alpha1.PodQuery{ObjectMeta: metav1.ObjectMeta{Namespace: spec.Workload.Namespace, GenerateName: "query-"}, Spec: spec}
	waiting, cancel := context.WithTimeoutCause(ctx, answerTimeout, podquery.Failf(v1alpha1.QueryTimeout, "The hub didn't answer. Is flotilla-hub running?"))
	defer cancel()
	if err := c.hub.Create(waiting, q); err != nil {
		return none, explainCreate(err, q.Namespace)
	}
	defer func() {
		// The hub deletes it otherwise, but until then it counts against the namespace's limit.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), deleteTimeout)
		defer cancel()
		_ = c.hub.Delete(ctx, q)
	}()
	status, err := c.awaitStatus(waiting, q)
	switch {
	case waiting.Err() != nil:
		return none, context.Cause(waiting)
	case err != nil:
		return none, err
	case status.Reason != v1alpha1.QueryAnswered:
		return none, podquery.Failf(text.Line(status.Reason, 64), "%s", status.Message)
	}
	return podquery.Open(key, status.Answer)
}

func explainCreate(err error, namespace string) error {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("logs, events and pods need the edit role in namespace %s: %w", namespace, err)
	case isStatus && status.Status().Code == http.StatusNotFound:
		return fmt.Errorf(`the hub doesn't serve PodQueries, and "kubectl flotilla install" upgrades it: %w`, err)
	default:
		return err
	}
}

func (c *Client) awaitStatus(ctx context.Context, q *v1alpha1.PodQuery) (none v1alpha1.PodQueryStatus, err error) {
	watcher, err := c.hub.Watch(ctx, &v1alpha1.PodQueryList{}, client.InNamespace(q.Namespace), client.MatchingFields{metav1.ObjectNameField: q.Name},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: q.ResourceVersion}})
	if err != nil {
		return none, err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if seen, ok := event.Object.(*v1alpha1.PodQuery); ok && seen.Status.Reason != "" {
			return seen.Status, nil
		}
	}
	return none, podquery.Failf(v1alpha1.QueryTimeout, "The connection to the hub ended before the answer came.")
}

// askEach asks every cluster, and passes the answers to add in order. A cluster's own failure is no error.
func (c *Client) askEach(ctx context.Context, spec v1alpha1.PodQuerySpec, clusters []string, add func(string, podquery.Answer)) ([]view.QueryFailure, error) {
	answers, failures := make([]podquery.Answer, len(clusters)), make([]*podquery.FailureError, len(clusters))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelQueries)
	for i, cluster := range clusters {
		spec := spec
		spec.Cluster = cluster
		group.Go(func() (err error) {
			answers[i], err = c.ask(ctx, spec)
			if failure, ok := errors.AsType[*podquery.FailureError](err); ok {
				failures[i] = failure
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var failed []view.QueryFailure
	for i, cluster := range clusters {
		if f := failures[i]; f != nil {
			failed = append(failed, view.QueryFailure{Cluster: cluster, Reason: f.Reason, Message: f.Message})
		} else {
			add(cluster, answers[i])
		}
	}
	return failed, nil
}

// Pods lists a workload's pods on one cluster, or on all if on is empty.
func (c *Client) Pods(ctx context.Context, w *view.Workload, on string) (_ *view.Pods, err error) {
	clusters, warnings := w.ClustersToAsk(on)
	pods := &view.Pods{Pods: []view.Pod{}, Warnings: warnings}
	if pods.Failures, err = c.askEach(ctx, v1alpha1.PodQuerySpec{Type: v1alpha1.QueryPods, Workload: w.WorkloadReference}, clusters, pods.Add); err != nil {
		return nil, err
	}
	pods.Sort()
	return pods, nil
}

// Events lists a workload's events on one cluster, or on all if on is empty.
func (c *Client) Events(ctx context.Context, w *view.Workload, on string) (_ *view.Events, err error) {
	clusters, warnings := w.ClustersToAsk(on)
	events := &view.Events{Events: []view.Event{}, Warnings: warnings}
	if events.Failures, err = c.askEach(ctx, v1alpha1.PodQuerySpec{Type: v1alpha1.QueryEvents, Workload: w.WorkloadReference}, clusters, events.Add); err != nil {
		return nil, err
	}
	events.Sort()
	return events, nil
}
