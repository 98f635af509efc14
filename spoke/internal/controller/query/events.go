package query

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const (
	// The agent caches only warnings, so it lists a namespace's events for each query, up to these limits.
	eventPageSize, maxEventPages = 500, 20
	maxEventMessage              = 1024
)

// listEvents puts the newest events first, so that a cut answer keeps them.
func (w *workload) listEvents(ctx context.Context) (answer podquery.Answer, err error) {
	pods, err := w.ownPods(ctx)
	if err != nil {
		return answer, err
	}
	ownPod := map[string]bool{}
	for i := range pods {
		ownPod[string(pods[i].UID)] = true
	}
	options := metav1.ListOptions{Limit: eventPageSize}
	for range maxEventPages {
		page, err := w.core.Events(w.namespace).List(ctx, options)
		if err != nil {
			return answer, err
		}
		for i := range page.Items {
			about := page.Items[i].InvolvedObject
			own := ownPod[string(about.UID)]
			if !own && w.namedAfterAnObject(about.Name) {
				if own, err = w.owns(ctx, about.Kind, about.Name, about.UID); err != nil {
					return answer, err
				}
			}
			if own {
				answer.Events = append(answer.Events, eventOf(&page.Items[i]))
			}
		}
		if options.Continue = page.Continue; page.Continue == "" {
			break
		}
	}
	answer.Cut = options.Continue != ""
	slices.SortStableFunc(answer.Events, func(a, b podquery.Event) int { return b.LastSeen.Compare(a.LastSeen.Time) })
	return answer, nil
}

// namedAfterAnObject saves reading every ReplicaSet and Job in the namespace.
func (w *workload) namedAfterAnObject(name string) bool {
	for _, object := range w.objects {
		if strings.HasPrefix(name, object) {
			return true
		}
	}
	return false
}

func eventOf(e *corev1.Event) podquery.Event {
	count, times := e.Count, []time.Time{e.CreationTimestamp.Time, e.LastTimestamp.Time, e.EventTime.Time}
	if e.Series != nil {
		count, times = e.Series.Count, append(times, e.Series.LastObservedTime.Time)
	}
	return podquery.Event{
		Object: text.Line(strings.ToLower(e.InvolvedObject.Kind)+"/"+e.InvolvedObject.Name, maxEventMessage), Type: text.Line(e.Type, 64), Reason: text.Line(e.Reason, 64),
		Message: text.Line(e.Message, maxEventMessage), Count: max(1, count), LastSeen: metav1.NewTime(slices.MaxFunc(times, time.Time.Compare)),
	}
}
