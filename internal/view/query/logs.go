package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

const (
	// maxPages ends a log that grows faster than it can be read.
	maxPages = 64
	// maxClustersTried bounds the search for a cluster that shares its logs.
	maxClustersTried = 8
)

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
	clusters, skipped, err := c.clustersFor(ctx, w, r)
	if err != nil {
		return err
	}
	spec := v1alpha1.PodQuerySpec{Type: v1alpha1.QueryLogs, Workload: w.WorkloadReference, Logs: v1alpha1.LogSelection{
		Pod: r.Pod, Container: r.Container, Previous: r.Previous, TailLines: r.Tail, SinceSeconds: int64(math.Ceil(r.Since.Seconds())),
	}}
	var answer podquery.Answer
	for i, cluster := range clusters {
		spec.Cluster = cluster
		answer, err = c.ask(ctx, spec)
		if !hasReason(err, v1alpha1.QueryNotEnabled, v1alpha1.QueryAgentTooOld, v1alpha1.QueryClusterSilent, v1alpha1.QueryPodNotFound) {
			break
		}
		if skipped = cmp.Or(skipped, err); i == len(clusters)-1 && len(clusters) > 1 {
			return skipped
		}
	}
	for page := 1; err == nil; page++ {
		chunk := view.NewLogChunk(spec.Cluster, answer.Log)
		if chunk.Note = noteOn(answer); page == 1 && skipped != nil {
			chunk.Note = strings.TrimSpace("Skipped a cluster. " + skipped.Error() + " " + chunk.Note)
		}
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
			if answer, err = c.ask(ctx, spec); hasReason(err, v1alpha1.QueryTooMany) {
				return fmt.Errorf("the log is cut here; to see its end, give --tail or --since: %w", err)
			}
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
		switch {
		case err == nil && interrupted:
			return answer, note("The log goes on from where it stopped.")
		case hasReason(err, v1alpha1.QueryPodNotFound):
			return podquery.Answer{Log: podquery.Log{Pod: spec.Logs.Pod, Container: spec.Logs.Container, Ended: true}},
				note("The pod is gone, and with it any line that wasn't read yet.")
		case err == nil || ctx.Err() != nil || !passing(err):
			return answer, err
		case !interrupted:
			interrupted, spec.Logs.WaitSeconds = true, 0
			if err := note("Waiting to go on. " + text.Line(err.Error(), v1alpha1.MaxMessageLength)); err != nil {
				return none, err
			}
		}
	}
}

func hasReason(err error, reasons ...string) bool {
	failure, ok := errors.AsType[*podquery.FailureError](err)
	return ok && slices.Contains(reasons, failure.Reason)
}

// passing reports whether an error may end by itself.
func passing(err error) bool {
	if _, isFailure := errors.AsType[*podquery.FailureError](err); isFailure {
		return hasReason(err, v1alpha1.QueryClusterSilent, v1alpha1.QueryTimeout, v1alpha1.QueryTooMany, v1alpha1.QueryReadFailed, v1alpha1.QueryHubError)
	}
	return !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) && !apierrors.IsNotFound(err) && !apierrors.IsInvalid(err)
}

// clustersFor lists the clusters to try in turn. To find a named pod it asks them all, and skipped is the first that gave no answer.
func (c *Client) clustersFor(ctx context.Context, w *view.Workload, r LogRequest) (clusters []string, skipped, err error) {
	switch troubled := w.TroubledClusters(); {
	case r.Cluster != "":
		return []string{r.Cluster}, nil, nil
	case len(troubled) == 0:
		return nil, nil, podquery.Failf(v1alpha1.QueryPodNotFound, "%s has no share on any cluster. %s", w.Argument(), w.Message)
	case r.Pod == "" || len(troubled) == 1:
		return troubled[:min(len(troubled), maxClustersTried)], nil, nil
	}
	all, err := c.Pods(ctx, w, "")
	if err != nil {
		return nil, nil, err
	}
	if len(all.Failures) > 0 {
		skipped = podquery.Failf(all.Failures[0].Reason, "%s", all.Failures[0].Message)
	}
	clusters = lists.Map(slices.DeleteFunc(all.Pods, func(p view.Pod) bool { return p.Name != r.Pod }), func(p view.Pod) string { return p.Cluster })
	switch {
	case len(clusters) > 1:
		err = fmt.Errorf("%s each have a pod %s: choose one with --on", text.List(clusters), r.Pod)
	case len(clusters) == 1:
	case skipped != nil:
		err = fmt.Errorf("no cluster that answered has a pod %q. %w", r.Pod, skipped)
	default:
		err = podquery.Failf(v1alpha1.QueryPodNotFound, "%s has no pod %q. To list them: kubectl flotilla pods %[1]s -n %[3]s", w.Argument(), r.Pod, w.Namespace)
	}
	return clusters, skipped, err
}
