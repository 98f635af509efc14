package view

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// maxReported is longer than any string that an agent puts in an answer.
const maxReported = 2048

// QueryFailure is a cluster that gave no answer.
type QueryFailure struct {
	Cluster string `json:"cluster"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Pods is a workload's pods, on the clusters that answered.
type Pods struct {
	Pods     []Pod          `json:"pods"`
	Failures []QueryFailure `json:"failures,omitempty"`
	Warnings Warnings       `json:"warnings,omitempty"`
}

// Pod is one pod on one cluster.
type Pod struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	Ready   bool   `json:"ready"`
	// Status is the reason of the pod's problem, or else its phase.
	Status   string      `json:"status"`
	Restarts int32       `json:"restarts"`
	Created  metav1.Time `json:"created"`
	Node     string      `json:"node,omitempty"`
	Reason   string      `json:"reason,omitempty"`
	Message  string      `json:"message,omitempty"`
}

func reported(s string) string { return text.Line(s, maxReported) }

// Add adds a cluster's answer.
func (p *Pods) Add(cluster string, answer podquery.Answer) {
	for _, pod := range answer.Pods {
		p.Pods = append(p.Pods, Pod{
			Cluster: cluster, Name: reported(pod.Name), Ready: pod.Ready, Status: reported(cmp.Or(pod.Reason, pod.Phase)), Restarts: pod.Restarts,
			Created: pod.Created, Node: reported(pod.Node), Reason: reported(pod.Reason), Message: reported(pod.Message),
		})
	}
	if answer.Cut {
		p.Warnings = append(p.Warnings, cluster+" has more pods than an answer holds. Those with problems are shown first.")
	}
}

// Sort orders the pods by cluster and name.
func (p *Pods) Sort() {
	slices.SortFunc(p.Pods, func(a, b Pod) int { return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Name, b.Name)) })
}

// Events is the events about a workload's objects and pods, on the clusters that answered.
type Events struct {
	Events   []Event        `json:"events"`
	Failures []QueryFailure `json:"failures,omitempty"`
	Warnings Warnings       `json:"warnings,omitempty"`
}

// Event is one event on one cluster.
type Event struct {
	Cluster        string `json:"cluster"`
	podquery.Event `json:",inline"`
}

// Add adds a cluster's answer.
func (e *Events) Add(cluster string, answer podquery.Answer) {
	for _, event := range slices.Backward(answer.Events) {
		event.Object, event.Type, event.Reason, event.Message = reported(event.Object), reported(event.Type), reported(event.Reason), reported(event.Message)
		e.Events = append(e.Events, Event{Cluster: cluster, Event: event})
	}
	if answer.Cut {
		e.Warnings = append(e.Warnings, cluster+" has more events than an answer holds, so some are missing.")
	}
}

// Sort puts the oldest event first.
func (e *Events) Sort() {
	slices.SortStableFunc(e.Events, func(a, b Event) int { return a.LastSeen.Compare(b.LastSeen.Time) })
}

// LogChunk is the next part of one container's log.
type LogChunk struct {
	Cluster   string `json:"cluster"`
	Pod       string `json:"pod"`
	Container string `json:"container"`
	// Containers names the pod's containers.
	Containers []string `json:"containers,omitempty"`
	// Problem is the reason of the pod's problem, if it has one.
	Problem string    `json:"problem,omitempty"`
	Lines   []LogLine `json:"lines"`
	// Note, if set, is a sentence about the log, to show before the lines.
	Note string `json:"note,omitempty"`
}

// LogLine has no newline. Its control characters are written as escapes, such as \x1b.
type LogLine struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
}

// NewLogChunk splits a cluster's answer into lines.
func NewLogChunk(cluster string, log podquery.Log) LogChunk {
	chunk := LogChunk{
		Cluster: cluster, Pod: reported(log.Pod), Container: reported(log.Container), Containers: lists.Map(log.Containers, reported),
		Problem: reported(log.Why), Lines: []LogLine{},
	}
	for line := range bytes.Lines(log.Lines) {
		at, content := podquery.SplitLine(bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r")))
		chunk.Lines = append(chunk.Lines, LogLine{Time: at, Text: text.Visible(content)})
	}
	return chunk
}

// ClustersToAsk lists the clusters that may have the workload's pods, or only the cluster on. The warning says if there may be more.
func (w *Workload) ClustersToAsk(on string) (clusters []string, warnings Warnings) {
	if on != "" {
		return []string{on}, nil
	}
	if len(w.Clusters) >= v1alpha1.MaxClusterRows {
		warnings = Warnings{"The workload's status lists only its first 256 clusters. Choose any other with --on."}
	}
	return slices.Sorted(slices.Values(lists.Map(w.Clusters, func(s Share) string { return s.Name }))), warnings
}

// TroubledClusters lists the workload's clusters. The first is the one whose logs most likely explain a problem.
func (w *Workload) TroubledClusters() []string {
	rank := func(s Share) int {
		crashes := slices.ContainsFunc(s.Problems, func(p v1alpha1.Problem) bool {
			return slices.Contains([]string{"CrashLoopBackOff", "OOMKilled", "Unhealthy", v1alpha1.ProblemNotRegistered}, p.Reason)
		})
		hasLogs := s.ReadyReplicas > 0
		return slices.Index([]bool{crashes, hasLogs && s.State != v1alpha1.ShareReady, hasLogs, s.State != v1alpha1.ShareSilent, true}, true)
	}
	sorted := slices.SortedFunc(slices.Values(w.Clusters), func(a, b Share) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Name, b.Name)) })
	return lists.Map(sorted, func(s Share) string { return s.Name })
}
