package autoscale

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
)

// Target is what the recommender knows about a workload. The zero value is one that doesn't exist.
type Target struct {
	Exists             bool
	Replicas, Unplaced int32
	// Withheld is Unplaced, if a quota is the cause. None of those is a replacement, since no quota holds back a failover.
	Withheld   int32
	Duplicated bool
	Undivided  bool
}

// TargetOf reads a workload.
func TargetOf(w v1alpha1.Workload) Target {
	placement := w.FleetSpec().Placement
	manifests, carriesManifests := w.(*v1alpha1.ManifestWorkload)
	return Target{
		Exists: w.GetDeletionTimestamp() == nil, Replicas: w.Count(), Unplaced: w.FleetStatus().UnplacedReplicas, Withheld: withheld(w),
		Duplicated: placement != nil && placement.Strategy == v1alpha1.StrategyDuplicated,
		Undivided:  carriesManifests && manifests.Spec.Divide == "",
	}
}

func withheld(w v1alpha1.Workload) int32 {
	status := w.FleetStatus()
	placed := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionPlaced)
	// A status for another count says nothing of this one.
	if placed == nil || placed.Reason != v1alpha1.ReasonFleetQuotaExceeded || status.DesiredReplicas != w.Count() ||
		placed.ObservedGeneration < status.ObservedGeneration {
		return 0
	}
	return status.UnplacedReplicas
}

// refusal says why the target can't be autoscaled at all.
func (in *Input) refusal() Cause {
	ref := in.Spec.ScaleTargetRef
	name := ref.Kind + " " + ref.Name
	switch _, isWorkload := kinds.Named(ref.Kind); {
	case !isWorkload:
		var known []string
		for _, kind := range kinds.All() {
			known = append(known, kind.Name)
		}
		return because(v1alpha1.ReasonInvalidSpec, "spec.scaleTargetRef.kind: %s is not one of %s.", ref.Kind, strings.Join(known, ", "))
	case !in.Target.Exists:
		return because(v1alpha1.ReasonTargetNotFound, "%s doesn't exist in this namespace, or is being deleted.", name)
	case in.Rival != "":
		return because(v1alpha1.ReasonAnotherAutoscaler, "%s also scales %s. Delete one of the two.", in.Rival, name)
	case in.Target.Undivided:
		return because(v1alpha1.ReasonTargetUndivided, "%s has no replicas to scale. Set its spec.divide.", name)
	case in.Target.Duplicated:
		return because(v1alpha1.ReasonTargetDuplicated, "%s has the placement strategy Duplicated, so its number of replicas is for each cluster, not for the fleet.", name)
	case in.Target.Replicas == 0:
		return because(v1alpha1.ReasonScalingDisabled, "%s has zero replicas. Autoscaling resumes when it has one.", name)
	default:
		return Cause{}
	}
}
