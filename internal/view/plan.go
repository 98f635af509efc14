package view

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// Plan is what the hub would do.
type Plan struct {
	// Without are the clusters that it supposes lost.
	Without   []string          `json:"without,omitempty"`
	Workloads []PlannedWorkload `json:"workloads"`
	// Unaffected counts the hub's other workloads that were planned, and wouldn't change.
	Unaffected int `json:"unaffected,omitempty"`
	// Ignored are the documents on which no plan depends.
	Ignored  []string `json:"ignored,omitempty"`
	Warnings Warnings `json:"warnings,omitempty"`
}

// PlannedWorkload is what it would do with one workload.
type PlannedWorkload struct {
	v1alpha1.WorkloadReference `json:",inline"`

	// InManifests is true for one that the manifests hold.
	InManifests bool `json:"named,omitempty"`
	New         bool `json:"new,omitempty"`
	Edited      bool `json:"edited,omitempty"`
	// Undivided is true for a ManifestWorkload whose replicas are whole copies, one on each cluster.
	Undivided bool `json:"undivided,omitempty"`
	// Stalled says why the hub would leave the shares as they are.
	Stalled string `json:"stalled,omitempty"`

	Desired  int64 `json:"desiredReplicas"`
	Unplaced int64 `json:"unplacedReplicas"`
	// Placement and Rollout are what the status would say first.
	Placement Placement               `json:"placement,omitzero"`
	Rollout   *v1alpha1.RolloutStatus `json:"rollout,omitempty"`

	Revision         string   `json:"revision,omitempty"`
	PreviousRevision string   `json:"previousRevision,omitempty"`
	Changes          []string `json:"changes,omitempty"`
	// OnSpoke are the ConfigMaps and Secrets that its pods use and that don't travel.
	OnSpoke  []string       `json:"expectedOnSpokes,omitempty"`
	Clusters []PlannedShare `json:"clusters"`
}

// PlannedShare is one cluster's share now, and once every move and the rollout are over.
type PlannedShare struct {
	Move `json:",inline"`

	Lost bool `json:"lost,omitempty"`
	// Restarts is true if pods that it keeps are replaced.
	Restarts bool `json:"restarts,omitempty"`
	// OtherRestarts are the keys of a ManifestWorkload's undivided objects whose pods are replaced.
	OtherRestarts []string `json:"otherRestarts,omitempty"`
	Stage         string   `json:"stage,omitempty"`
	// Reason says why it gets no more.
	Reason string `json:"reason,omitempty"`

	Objects []map[string]any `json:"objects,omitempty"`
	// Secrets names the copies that it gets with them.
	Secrets []string `json:"secrets,omitempty"`
}

func (s PlannedShare) restartsAny() bool { return s.Restarts || len(s.OtherRestarts) > 0 }

// Affected reports whether a share or the revision would change.
func (p *PlannedWorkload) Affected() bool {
	return p.Revision != p.PreviousRevision || slices.ContainsFunc(p.Clusters, func(s PlannedShare) bool {
		return s.Before != s.After || s.restartsAny() && p.Rollout.LastGoodRevision == p.Revision
	})
}

func (p *PlannedWorkload) totals() (before, after int64) {
	for _, s := range p.Clusters {
		before, after = before+int64(s.Before), after+int64(s.After)
	}
	return before, after
}

// short counts the replicas that would have no cluster, with the lost ones that aren't replaced.
func (p *PlannedWorkload) short() int64 {
	before, after := p.totals()
	if p.Stalled != "" {
		return before - after
	}
	return max(0, p.Desired-after)
}

func (p *Plan) those(are func(*PlannedWorkload) bool) (names []string) {
	for i := range p.Workloads {
		if w := &p.Workloads[i]; are(w) {
			names = append(names, qualified(w.WorkloadReference))
		}
	}
	return names
}

// Refusal is an error if the hub would stall on a workload in the manifests.
func (p *Plan) Refusal() error {
	if stalled := p.those(func(w *PlannedWorkload) bool { return w.InManifests && w.Stalled != "" }); len(stalled) > 0 {
		return fmt.Errorf("the hub couldn't act on %s", text.List(stalled))
	}
	return nil
}

// Check implements Checked.
func (p *Plan) Check() error {
	if short := p.those(func(w *PlannedWorkload) bool { return w.short() > 0 }); len(short) > 0 {
		return fmt.Errorf("some replicas would have no cluster: %s", text.List(short))
	}
	return nil
}

// Manifests writes the objects as YAML, once for the clusters that get the same.
func (p *Plan) Manifests() ([]byte, error) {
	var b bytes.Buffer
	for _, w := range p.Workloads {
		alike := groups(w.Clusters, func(s PlannedShare) string {
			// They were decoded from JSON.
			data, _ := json.Marshal(s.Objects)
			return string(data)
		})
		for _, shares := range alike {
			clusters := strings.Join(collect(shares, func(s PlannedShare) string { return s.Cluster }), ", ")
			for _, object := range shares[0].Objects {
				data, err := json.Marshal(object)
				if err == nil {
					data, err = yaml.JSONToYAML(text.EscapeControls(data))
				}
				if err != nil {
					return nil, err
				}
				fmt.Fprintf(&b, "---\n# %s on %s\n%s", w.WorkloadReference, clusters, data)
			}
			for _, secret := range shares[0].Secrets {
				fmt.Fprintf(&b, "# Secret %s goes to %s too, and isn't shown.\n", secret, clusters)
			}
		}
	}
	return b.Bytes(), nil
}
