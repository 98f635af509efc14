package view

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// Workload is a workload of any kind, or a ResourceBundleState. The replicas of a
// ResourceBundleState are the pods that it selects.
type Workload struct {
	v1alpha1.WorkloadReference `json:",inline"`
	Health                     `json:",inline"`

	Created          metav1.Time `json:"created"`
	DesiredReplicas  int32       `json:"desiredReplicas"`
	ReadyReplicas    int32       `json:"readyReplicas"`
	UpdatedReplicas  int32       `json:"updatedReplicas"`
	StoppingReplicas int32       `json:"stoppingReplicas"`
	UnplacedReplicas int32       `json:"unplacedReplicas"`
	Revision         string      `json:"revision,omitempty"`
	// Stalled is true while the hub waits for someone to fix the problem in Message.
	Stalled   bool                    `json:"stalled,omitempty"`
	Placement Placement               `json:"placement,omitzero"`
	Rollout   *v1alpha1.RolloutStatus `json:"rollout,omitempty"`
	// Paused is spec.rollout.paused, which shows in Rollout only while a change is held back.
	Paused   bool    `json:"paused,omitempty"`
	Clusters []Share `json:"clusters"`
	// KeptObjects have left a ManifestWorkload's spec, and remain on the clusters.
	KeptObjects []v1alpha1.ClusterObject `json:"keptObjects,omitempty"`
	// AddedFields were added to the workload's containers on the clusters.
	AddedFields []v1alpha1.ClusterAddedField `json:"addedFields,omitempty"`

	UID    types.UID         `json:"-"`
	Labels map[string]string `json:"-"`
	// NoStatus is true until the hub first writes a status. The replica counts mean nothing until then.
	NoStatus bool `json:"-"`

	// placing is true while the hub writes a large plan, and Placed says nothing of that plan.
	placing bool
	// rebalancePending is true until the hub has observed the latest request to rebalance.
	rebalancePending bool
	tolerations      []clusterv1beta1.Toleration
	// pinned is true if spec.volumes is Pinned, so that no share can move.
	pinned bool
}

// Placement is a workload's Placed condition.
type Placement struct {
	Placed  bool   `json:"placed"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

// Share is a workload's part on one cluster.
type Share struct {
	v1alpha1.ClusterShare `json:",inline"`

	Problems []v1alpha1.Problem         `json:"problems,omitempty"`
	Objects  []v1alpha1.AppliedResource `json:"objects,omitempty"`
	Pods     []v1alpha1.PodSummary      `json:"pods,omitempty"`
	Services []v1alpha1.ServiceSummary  `json:"services,omitempty"`
}

// Fraction is "ready/assigned". A Silent cluster shows "?" and not 0, because its pods may be running.
func (s Share) Fraction() string {
	switch {
	case s.State != v1alpha1.ShareSilent:
		return fmt.Sprintf("%d/%d", s.ReadyReplicas, s.Replicas)
	case s.Replicas == 0:
		// A ResourceBundleState doesn't know the number of pods either.
		return "?"
	default:
		return fmt.Sprintf("?/%d", s.Replicas)
	}
}

// WorkloadObject is a workload of any kind at the hub, with only those spec fields that always decode.
type WorkloadObject struct {
	Object[v1alpha1.FleetStatus] `json:",inline"`

	Spec struct {
		Placement struct {
			Tolerations []clusterv1beta1.Toleration `json:"tolerations"`
		} `json:"placement"`
		Rollout struct {
			Paused bool `json:"paused"`
		} `json:"rollout"`
		// Volumes is a string in a ManifestWorkload, and a list in a Runner.
		Volumes any `json:"volumes"`
	} `json:"spec"`
}

// NewWorkload builds the model of a workload.
func NewWorkload(kind Kind, object WorkloadObject) Workload {
	s := object.Status
	w := baseWorkload(kind, object.Object, s.ObservedGeneration, s.Conditions)
	w.tolerations, w.Paused = object.Spec.Placement.Tolerations, object.Spec.Rollout.Paused
	w.pinned, w.KeptObjects = object.Spec.Volumes == string(v1alpha1.VolumesPinned), s.KeptObjects
	w.DesiredReplicas, w.ReadyReplicas, w.UpdatedReplicas = s.DesiredReplicas, s.ReadyReplicas, s.UpdatedReplicas
	w.StoppingReplicas, w.UnplacedReplicas, w.Revision, w.AddedFields = s.StoppingReplicas, s.UnplacedReplicas, s.Revision, s.AddedFields
	if placed := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionPlaced); placed != nil {
		w.placing = placed.Reason == v1alpha1.ReasonProgressing || placed.ObservedGeneration != 0 && placed.ObservedGeneration < s.ObservedGeneration
		if !w.placing {
			w.Placement = Placement{Placed: placed.Status == metav1.ConditionTrue, Reason: placed.Reason, Message: placed.Message}
		}
	}
	w.Rollout, w.rebalancePending = s.Rollout, s.ObservedRebalance != object.Annotations[v1alpha1.AnnotationRebalance]
	w.Stalled = w.State != StatePending && meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionStalled)
	w.Clusters = lists.Map(s.Clusters, func(row v1alpha1.ClusterShare) Share { return Share{ClusterShare: row} })
	w.addProblems(s.Problems)
	return w
}

// NewBundleState builds the model of a ResourceBundleState.
func NewBundleState(object Object[v1alpha1.ResourceBundleStateStatus]) Workload {
	s := object.Status
	w := baseWorkload(BundleStateKind, object, s.ObservedGeneration, s.Conditions)
	w.DesiredReplicas, w.ReadyReplicas = s.PodCount, s.ReadyPodCount
	w.Clusters = lists.Map(s.Clusters, func(row v1alpha1.ClusterState) Share {
		return Share{ClusterShare: v1alpha1.ClusterShare{Name: row.Name, Replicas: row.PodCount, ReadyReplicas: row.ReadyPodCount, State: row.State}}
	})
	w.addProblems(s.Problems)
	for _, pod := range s.PodStatuses {
		if share := w.ShareOn(pod.Cluster); share != nil {
			share.Pods = append(share.Pods, pod.PodSummary)
		}
	}
	for _, service := range s.ServiceStatuses {
		if share := w.ShareOn(service.Cluster); share != nil {
			share.Services = append(share.Services, service.ServiceSummary)
		}
	}
	return w
}

// baseWorkload fills in the fields that workloads and ResourceBundleStates have in common.
func baseWorkload[S any](kind Kind, object Object[S], observedGeneration int64, conditions []metav1.Condition) Workload {
	return Workload{
		WorkloadReference: v1alpha1.WorkloadReference{Kind: kind.Name, Namespace: object.Namespace, Name: object.Name},
		Health:            healthOf(object, observedGeneration, conditions),
		Created:           object.CreationTimestamp,
		UID:               object.UID,
		Labels:            object.Labels,
		NoStatus:          len(conditions) == 0,
	}
}

func (w Workload) addProblems(problems []v1alpha1.ClusterProblem) {
	for _, problem := range problems {
		if share := w.ShareOn(problem.Cluster); share != nil {
			share.Problems = append(share.Problems, problem.Problem)
		}
	}
}

// ShareOn returns the workload's share on a cluster, or nil if the status has no row for the cluster.
func (w Workload) ShareOn(cluster string) *Share {
	if i := slices.IndexFunc(w.Clusters, func(s Share) bool { return s.Name == cluster }); i >= 0 {
		return &w.Clusters[i]
	}
	return nil
}

// Argument names the workload as a command takes it: "runner/ci".
func (w Workload) Argument() string { return Argument(w.WorkloadReference) }

// RunsPods is false for a ResourceBundleState, which only watches pods.
func (w Workload) RunsPods() bool { return w.Kind != BundleStateKind.Name }
