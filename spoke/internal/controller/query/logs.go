package query

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
)

func (w *workload) readLog(ctx context.Context, selection v1alpha1.LogSelection) (none podquery.Answer, err error) {
	// 1. Find the pod, the container and its run.
	pod, why, err := w.findPod(ctx, selection)
	if err != nil {
		return none, err
	}
	container, err := pickContainer(pod, selection)
	if err != nil {
		return none, err
	}
	log := podquery.Log{Pod: pod.Name, Container: container.Name, Containers: containerNames(pod), Why: why, Cursor: selection.After}
	// A pod may have any number of containers.
	log.Containers = log.Containers[:min(len(log.Containers), 32)]
	var cursor podquery.Cursor
	if selection.After != "" {
		if cursor, err = podquery.ParseCursor(selection.After); err != nil {
			return none, err
		}
	}
	runs := runsOf(pod, container)
	i := slices.IndexFunc(runs, func(r run) bool {
		return (selection.After == "" || r.id == cursor.Run) && (r.previous || !selection.Previous)
	})
	switch {
	case i >= 0:
	case selection.After != "":
		log.Ended, log.Gap = true, true
		return podquery.Answer{Log: log}, nil
	case selection.Previous:
		return none, podquery.Failf(v1alpha1.QueryNoLog, "Container %s of pod %s on %s has no previous run.", container.Name, pod.Name, w.cluster)
	default:
		return none, podquery.Failf(v1alpha1.QueryNoLog, "Container %s of pod %s on %s hasn't started%s.", container.Name, pod.Name, w.cluster, because(w.describe(ctx, pod).Reason))
	}

	// 2. Read it.
	cursor.Run = runs[i].id
	page, err := w.readPage(ctx, pod.Name, container.Name, runs[i], selection, cursor)
	switch removed := runs[i].ended && (errors.Is(err, podquery.ErrNoLog) || apierrors.IsBadRequest(err) || apierrors.IsNotFound(err)); {
	case removed && selection.After != "":
		log.Ended, log.Gap = true, true
		return podquery.Answer{Log: log}, nil
	case removed:
		return none, podquery.Failf(v1alpha1.QueryNoLog, "The kubelet no longer has that log of container %s of pod %s on %s.", container.Name, pod.Name, w.cluster)
	case err != nil:
		return none, err
	}
	if page.Gap || cursor.Count == 0 && len(page.Lines) > 0 {
		// No known line shows that this is the same run. If the container has just restarted, the next read finds out.
		if restarted, err := w.restartedSince(ctx, pod, container); err != nil {
			return none, err
		} else if restarted && selection.After != "" {
			return podquery.Answer{Log: log, Cut: true}, nil
		}
	}
	log.Lines, log.Cursor, log.Gap, log.Ended = page.Lines, page.Next.String(), page.Gap, runs[i].ended && !page.More
	log.LongLineCut = page.LongLineCut
	return podquery.Answer{Log: log, Cut: page.More}, nil
}

func because(reason string) string {
	if reason == "" {
		return ""
	}
	return ": " + reason
}

// findPod reads the selected pod in full. If the agent picked it, why is the pod's problem.
func (w *workload) findPod(ctx context.Context, selection v1alpha1.LogSelection) (_ *corev1.Pod, why string, err error) {
	pods, err := w.ownPods(ctx)
	if err != nil {
		return nil, "", err
	}
	notFound := podquery.Failf(v1alpha1.QueryPodNotFound, "%s has no pod on %s.", w.applied.Spec.Workload, w.cluster)
	if selection.Pod != "" {
		pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Name != selection.Pod })
		notFound = podquery.Failf(v1alpha1.QueryPodNotFound, "%s has no pod %q on %s.", w.applied.Spec.Workload, selection.Pod, w.cluster)
	}
	if len(pods) == 0 {
		return nil, "", notFound
	}
	picked := pickPod(pods, selection.Previous)
	pod, err := w.core.Pods(w.namespace).Get(ctx, picked.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && pod.UID != picked.UID {
		return nil, "", notFound
	}
	return pod, w.describe(ctx, &picked).Reason, err
}

func (w *workload) restartedSince(ctx context.Context, pod *corev1.Pod, container corev1.ContainerStatus) (bool, error) {
	now, err := w.core.Pods(w.namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	if now.UID != pod.UID {
		// The lines may be those of someone else's pod.
		return false, podquery.Failf(v1alpha1.QueryPodNotFound, "Pod %s on %s was replaced.", pod.Name, w.cluster)
	}
	status, err := pickContainer(now, v1alpha1.LogSelection{Container: container.Name})
	return status.RestartCount != container.RestartCount, err
}

func (w *workload) readPage(ctx context.Context, pod, container string, r run, selection v1alpha1.LogSelection, cursor podquery.Cursor) (podquery.Page, error) {
	options := &corev1.PodLogOptions{Container: container, Previous: r.previous, Timestamps: true}
	if selection.After == "" {
		if selection.SinceSeconds > 0 {
			cursor.Time = w.now.Add(-time.Duration(selection.SinceSeconds) * time.Second).Truncate(time.Second)
		}
		if selection.TailLines != nil {
			// Even a tail of no lines needs the last line, for its cursor.
			options.TailLines = new(max(1, *selection.TailLines))
		}
	}
	if since := cursor.Since(); !since.IsZero() {
		options.SinceTime = &metav1.Time{Time: since}
	}
	stream, err := w.core.Pods(w.namespace).GetLogs(pod, options).Stream(ctx)
	if err != nil {
		return podquery.Page{}, err
	}
	defer stream.Close()
	page, err := podquery.ReadPage(stream, cursor, r.ended)
	if options.TailLines != nil && *selection.TailLines == 0 {
		page.Lines, page.LongLineCut = nil, false
	}
	return page, err
}
