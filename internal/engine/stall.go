package engine

import (
	"encoding/json"
	"errors"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// maxAcceptedBytes keeps the planner's state well within the size limit of annotations.
const maxAcceptedBytes = 64 << 10

// settings are what a plan needs of a workload's spec, beside the revision and the count.
// They are stored with the planner's state, so that the hub can go on planning after an invalid edit.
type settings struct {
	Placement *v1alpha1.Placement `json:"placement,omitempty"`
	Rollout   *v1alpha1.Rollout   `json:"rollout,omitempty"`
	// TooLarge is true if Placement and Rollout were left out of the stored form.
	TooLarge bool `json:"tooLarge,omitempty"`

	Undivided   bool                  `json:"undivided,omitempty"`
	StatefulSet bool                  `json:"statefulSet,omitempty"`
	Volumes     v1alpha1.VolumePolicy `json:"volumes,omitempty"`
}

func settingsOf(spec *v1alpha1.FleetSpec, c render.Constraints) settings {
	return settings{Placement: spec.Placement, Rollout: spec.Rollout, Undivided: c.Undivided, StatefulSet: c.StatefulSet, Volumes: c.Volumes}
}

// policy compiles the placement and the rollout, and adds the constraints of the workload's kind.
func (s settings) policy() (plan.Policy, error) {
	policy, err := plan.Compile(&v1alpha1.FleetSpec{Placement: s.Placement, Rollout: s.Rollout})
	if err != nil {
		return policy, &revision.InvalidError{Err: err}
	}
	if s.Undivided {
		policy.Duplicate()
	}
	if s.Volumes == v1alpha1.VolumesPinned {
		policy.Pin()
	}
	return policy, nil
}

func (s settings) encode() json.RawMessage {
	// Encoding these types can't fail.
	data, _ := json.Marshal(s)
	if len(data) > maxAcceptedBytes {
		s.Placement, s.Rollout, s.TooLarge = nil, nil, true
		return s.encode()
	}
	return data
}

// Stalls reports whether an error lasts until someone corrects the workload or one of its inputs.
func Stalls(err error) bool {
	_, invalid := errors.AsType[*revision.InvalidError](err)
	_, missing := errors.AsType[*revision.MissingError](err)
	return invalid || missing
}

// useLastAccepted sets the snapshot up to plan the last stored revision. It reports false if it can't.
// The count and the placement come from the spec as far as they are valid. The spec's rollout is meant for the spec's revision, so only a pause counts.
func (s *Snapshot) useLastAccepted(previous *revision.Content) bool {
	// If the newest revision was deleted, previous is one that the user has replaced.
	if previous == nil || s.state.Revision != "" && s.state.Revision != previous.ID() {
		return false
	}
	s.Current = &revision.Revision{ID: previous.ID(), Content: *previous}

	var last settings
	known := json.Unmarshal(s.state.Accepted, &last) == nil
	if known {
		if last.Undivided != s.settings.Undivided {
			// The count means something else in the new spec.
			s.count = s.state.Count
		}
		s.settings.Undivided, s.settings.StatefulSet, s.settings.Volumes = last.Undivided, last.StatefulSet, last.Volumes
	}
	_, placementErr := settings{Placement: s.settings.Placement}.policy()
	_, rolloutErr := settings{Rollout: s.settings.Rollout}.policy()
	if (s.DecodeError != nil || placementErr != nil || rolloutErr != nil) && (!known || last.TooLarge) {
		return false
	}
	if s.DecodeError != nil || placementErr != nil {
		s.settings.Placement = last.Placement
	}
	paused := s.state.Paused || s.settings.Rollout != nil && s.settings.Rollout.Paused
	if known && !last.TooLarge {
		s.settings.Rollout = last.Rollout
	}
	if paused {
		rollout := ptr.Deref(s.settings.Rollout, v1alpha1.Rollout{})
		rollout.Paused, s.settings.Rollout = true, &rollout
	}
	return true
}

// clustersInUse returns the clusters that the last plan meant to have replicas.
func (s *Snapshot) clustersInUse() sets.Set[string] {
	inUse := sets.New[string]()
	for cluster, b := range s.Bundles {
		if state := s.state.Clusters[cluster]; b.Spec.Replicas > 0 && (!state.Leaving || state.Target > 0) {
			inUse.Insert(cluster)
		}
	}
	return inUse
}
