package view

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// Health is an object's Ready condition, corrected for what the hub has yet to see.
type Health struct {
	Ready   bool        `json:"ready"`
	State   string      `json:"state"`
	Message string      `json:"message,omitempty"`
	Since   metav1.Time `json:"since,omitzero"`
}

func healthOf[S any](object read.Object[S], observedGeneration int64, conditions []metav1.Condition) Health {
	ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
	switch {
	case object.Unreadable != "":
		return Health{State: StateUnreadable, Message: "Its status doesn't decode: " + object.Unreadable}
	case object.DeletionTimestamp != nil && (ready == nil || ready.Reason != v1alpha1.ReasonRemoving):
		return Health{State: v1alpha1.ReasonRemoving, Message: "It is being deleted.", Since: *object.DeletionTimestamp}
	case ready == nil:
		return Health{State: StatePending, Message: "The hub hasn't seen it yet.", Since: object.CreationTimestamp}
	case observedGeneration < object.Generation && object.DeletionTimestamp == nil:
		return Health{State: StatePending, Message: "The hub hasn't acted on the latest edit yet."}
	case ready.Status == metav1.ConditionTrue:
		return Health{Ready: true, State: stateReady, Message: ready.Message, Since: ready.LastTransitionTime}
	default:
		return Health{State: ready.Reason, Message: ready.Message, Since: ready.LastTransitionTime}
	}
}

// Workload is a workload, or a ResourceBundleState, whose replicas are the pods that it matches.
type Workload struct {
	v1alpha1.WorkloadReference `json:",inline"`
	Health                     `json:",inline"`

	Created          metav1.Time `json:"created"`
	DesiredReplicas  int32       `json:"desiredReplicas"`
	ReadyReplicas    int32       `json:"readyReplicas"`
	UpdatedReplicas  int32       `json:"updatedReplicas"`
	UnplacedReplicas int32       `json:"unplacedReplicas"`
	Revision         string      `json:"revision,omitempty"`
	// Stalled is true while the hub waits for someone to mend what Message names.
	Stalled   bool                    `json:"stalled,omitempty"`
	Placement Placement               `json:"placement,omitzero"`
	Rollout   *v1alpha1.RolloutStatus `json:"rollout,omitempty"`
	// Paused is spec.rollout.paused, which Rollout shows only while it holds a change.
	Paused   bool    `json:"paused,omitempty"`
	Clusters []Share `json:"clusters"`
	// KeptObjects have left a ManifestWorkload's spec, and remain on its clusters.
	KeptObjects []v1alpha1.ClusterObject `json:"keptObjects,omitempty"`

	uid types.UID
	// unseen is true until the hub has written any figures.
	unseen bool
	// unanswered is true while the hub has yet to act on a request to rebalance.
	unanswered  bool
	tolerations []clusterv1beta1.Toleration
	// pinned is true if its volumes keep every share where it is.
	pinned bool
}

// Placement is a workload's Placed condition.
type Placement struct {
	Placed  bool   `json:"placed"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

// Share is a workload on one cluster.
type Share struct {
	v1alpha1.ClusterShare `json:",inline"`

	Problems []v1alpha1.Problem         `json:"problems,omitempty"`
	Objects  []v1alpha1.AppliedResource `json:"objects,omitempty"`
	Pods     []v1alpha1.PodSummary      `json:"pods,omitempty"`
	Services []v1alpha1.ServiceSummary  `json:"services,omitempty"`
}

func newWorkload[S any](kind Kind, object read.Object[S], observedGeneration int64, conditions []metav1.Condition) Workload {
	return Workload{
		WorkloadReference: v1alpha1.WorkloadReference{Kind: kind.Name, Namespace: object.Namespace, Name: object.Name},
		Health:            healthOf(object, observedGeneration, conditions),
		Created:           object.CreationTimestamp,
		uid:               object.UID,
		unseen:            len(conditions) == 0,
	}
}

// stored is a workload of any kind, with a part of its spec that always decodes.
type stored struct {
	read.Object[v1alpha1.FleetStatus] `json:",inline"`

	Spec struct {
		Placement struct {
			Tolerations []clusterv1beta1.Toleration `json:"tolerations"`
		} `json:"placement"`
		Rollout struct {
			Paused bool `json:"paused"`
		} `json:"rollout"`
		// Volumes is a ManifestWorkload's policy, and a Runner's list.
		Volumes any `json:"volumes"`
	} `json:"spec"`
}

func (k Kind) workload(object stored) Workload {
	s := object.Status
	w := newWorkload(k, object.Object, s.ObservedGeneration, s.Conditions)
	w.tolerations, w.Paused = object.Spec.Placement.Tolerations, object.Spec.Rollout.Paused
	w.pinned, w.KeptObjects = object.Spec.Volumes == string(v1alpha1.VolumesPinned), s.KeptObjects
	w.DesiredReplicas, w.ReadyReplicas, w.UpdatedReplicas = s.DesiredReplicas, s.ReadyReplicas, s.UpdatedReplicas
	w.UnplacedReplicas, w.Revision = s.UnplacedReplicas, s.Revision
	if placed := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionPlaced); placed != nil {
		w.Placement = Placement{Placed: placed.Status == metav1.ConditionTrue, Reason: placed.Reason, Message: placed.Message}
	}
	w.Rollout, w.unanswered = s.Rollout, s.ObservedRebalance != object.Annotations[v1alpha1.AnnotationRebalance]
	w.Stalled = w.State != StatePending && meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionStalled)
	w.Clusters = collect(s.Clusters, func(row v1alpha1.ClusterShare) Share { return Share{ClusterShare: row} })
	w.addProblems(s.Problems)
	return w
}

func bundleState(object read.Object[v1alpha1.ResourceBundleStateStatus]) Workload {
	s := object.Status
	w := newWorkload(bundleStateKind, object, s.ObservedGeneration, s.Conditions)
	w.DesiredReplicas, w.ReadyReplicas = s.PodCount, s.ReadyPodCount
	w.Clusters = collect(s.Clusters, func(row v1alpha1.ClusterState) Share {
		return Share{ClusterShare: v1alpha1.ClusterShare{Name: row.Name, Replicas: row.PodCount, ReadyReplicas: row.ReadyPodCount, State: row.State}}
	})
	w.addProblems(s.Problems)
	for _, pod := range s.PodStatuses {
		if share := w.on(pod.Cluster); share != nil {
			share.Pods = append(share.Pods, pod.PodSummary)
		}
	}
	for _, service := range s.ServiceStatuses {
		if share := w.on(service.Cluster); share != nil {
			share.Services = append(share.Services, service.ServiceSummary)
		}
	}
	return w
}

func (w Workload) addProblems(problems []v1alpha1.ClusterProblem) {
	for _, problem := range problems {
		if share := w.on(problem.Cluster); share != nil {
			share.Problems = append(share.Problems, problem.Problem)
		}
	}
}

// on is nil if the workload has no row for the cluster.
func (w Workload) on(cluster string) *Share {
	if i := slices.IndexFunc(w.Clusters, func(s Share) bool { return s.Name == cluster }); i >= 0 {
		return &w.Clusters[i]
	}
	return nil
}

// Argument names the workload as a command takes it: "runner/ci".
func (w Workload) Argument() string { return Argument(w.WorkloadReference) }

// runs is false for a ResourceBundleState, which only watches.
func (w Workload) runs() bool { return w.Kind != bundleStateKind.Name }

func (w Workload) readiness() screen.Line {
	if w.unseen {
		return nil
	}
	return readiness(int64(w.ReadyReplicas), int64(w.DesiredReplicas), styleOf(w.State))
}

func (w Workload) fraction() screen.Line {
	if w.unseen {
		return nil
	}
	return screen.Plain.Textf("%d/%d", w.ReadyReplicas, w.DesiredReplicas)
}

func (s Share) state() string { return string(s.State) }

// fraction doesn't say 0 of a silent cluster, whose pods may well be running.
func (s Share) fraction() screen.Line {
	switch {
	case s.State != v1alpha1.ShareSilent:
		return screen.Plain.Textf("%d/%d", s.ReadyReplicas, s.Replicas)
	case s.Replicas == 0:
		// A ResourceBundleState doesn't know how many pods there are either.
		return screen.Plain.Text("?")
	default:
		return screen.Plain.Textf("?/%d", s.Replicas)
	}
}
