package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// maxPages ends a log that grows faster than it can be read.
const maxPages = 64

// LogRequest selects one container's log. Whatever it doesn't name is picked, with a preference for what is troubled.
type LogRequest struct {
	Cluster, Pod, Container string
	Previous, Follow        bool
	Tail                    *int64
	Since                   time.Duration
}

// Logs passes a log to deliver, in parts. With Follow it returns once the container has ended or ctx has, and it
// waits out a cluster that can't be reached.
func (c *Client) Logs(ctx context.Context, w *view.Workload, r LogRequest, deliver func(view.LogChunk) error) error {
	cluster, err := c.clusterFor(ctx, w, r)
	if err != nil {
		return err
	}
	spec := v1alpha1.PodQuerySpec{Type: v1alpha1.QueryLogs, Workload: w.WorkloadReference, Cluster: cluster, Logs: v1alpha1.LogSelection{
		Pod: r.Pod, Container: r.Container, Previous: r.Previous, TailLines: r.Tail, SinceSeconds: int64(math.Ceil(r.Since.Seconds())),
	}}
	answer, err := c.ask(ctx, spec)
	for page := 1; err == nil; page++ {
		chunk := view.NewLogChunk(cluster, answer.Log)
		chunk.Note = noteOn(answer)
		if err := deliver(chunk); err != nil || answer.Log.Ended || !r.Follow && !answer.Cut {
			return err
		}
		chunk.Lines = []view.LogLine{}
		note := func(sentence string) error {
			chunk.Note = sentence
			return deliver(chunk)
		}
		spec.Logs.Pod, spec.Logs.Container, spec.Logs.After = answer.Log.Pod, answer.Log.Container, answer.Log.Cursor
		switch {
		case r.Follow:
			answer, err = c.follow(ctx, spec, !answer.Cut, note)
		case page == maxPages:
			return note("The log is cut here, after 16 MiB. To see its end, give --tail or --since.")
		default:
			answer, err = c.ask(ctx, spec)
		}
	}
	return err
}

func noteOn(answer podquery.Answer) string {
	switch {
	case answer.Log.Gap:
		return "Lines may be missing here: the kubelet has rotated or removed that part of the log."
	case answer.Log.LongLineCut:
		return "A line of over 248 KiB is cut short."
	default:
		return ""
	}
}

// follow asks for the next lines until there is an answer. It tells note when an interruption starts and ends.
func (c *Client) follow(ctx context.Context, spec v1alpha1.PodQuerySpec, pause bool, note func(string) error) (none podquery.Answer, err error) {
	spec.Logs.WaitSeconds = int32(podquery.MaxWait.Seconds())
	for interrupted := false; ; pause = true {
		if pause {
			select {
			case <-ctx.Done():
				return none, context.Cause(ctx)
			case <-time.After(retryDelay):
			}
		}
		answer, err := c.ask(ctx, spec)
		failure, _ := errors.AsType[*podquery.Failure](err)
		switch {
		case err == nil && interrupted:
			return answer, note("The log goes on from where it stopped.")
		case failure != nil && failure.Reason == v1alpha1.QueryPodNotFound:
			return podquery.Answer{Log: podquery.Log{Pod: spec.Logs.Pod, Container: spec.Logs.Container, Ended: true}},
				note("The pod is gone, and with it any line that wasn't read yet.")
		case err == nil || ctx.Err() != nil || !passing(failure, err):
			return answer, err
		case !interrupted:
			interrupted, spec.Logs.WaitSeconds = true, 0
			if err := note("Waiting to go on. " + text.Line(err.Error(), v1alpha1.MaxMessageLength)); err != nil {
				return none, err
			}
		}
	}
}

// passing reports whether an error may end by itself. failure is nil unless the error is one.
func passing(failure *podquery.Failure, err error) bool {
	if failure != nil {
		return slices.Contains([]string{v1alpha1.QueryClusterSilent, v1alpha1.QueryTimeout, v1alpha1.QueryTooMany, v1alpha1.QueryReadFailed}, failure.Reason)
	}
	return !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) && !apierrors.IsNotFound(err) && !apierrors.IsInvalid(err)
}

// clusterFor returns the cluster to ask. To find a named pod, it asks them all.
func (c *Client) clusterFor(ctx context.Context, w *view.Workload, r LogRequest) (string, error) {
	if r.Cluster != "" || r.Pod == "" || len(w.Clusters) < 2 {
		if cluster := cmp.Or(r.Cluster, w.TroubledCluster()); cluster != "" {
			return cluster, nil
		}
		return "", podquery.Failf(v1alpha1.QueryPodNotFound, "%s has no share on any cluster. %s", w.Argument(), w.Message)
	}
	all, err := c.Pods(ctx, w, "")
	if err != nil {
		return "", err
	}
	found := slices.DeleteFunc(all.Pods, func(p view.Pod) bool { return p.Name != r.Pod })
	switch {
	case len(found) == 1:
		return found[0].Cluster, nil
	case len(found) > 1:
		return "", fmt.Errorf("%s each have a pod %s: choose one with --on", text.List(lists.Map(found, func(p view.Pod) string { return p.Cluster })), r.Pod)
	case len(all.Failures) > 0:
		return "", podquery.Failf(all.Failures[0].Reason, "No cluster that answered has a pod %q. %s", r.Pod, all.Failures[0].Message)
	default:
		return "", podquery.Failf(v1alpha1.QueryPodNotFound, "%s has no pod %q. To list them: kubectl flotilla pods %[1]s -n %[3]s", w.Argument(), r.Pod, w.Namespace)
	}
}
