package view

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// Versions says which builds are in use.
type Versions struct {
	Plugin   string `json:"plugin"`
	HubImage string `json:"hubImage,omitempty"`
	// Agents lists clusters by their agent's version.
	Agents map[string][]string `json:"agents,omitempty"`
	// Protocols lists clusters by the highest Bundle protocol that they support.
	Protocols map[int32][]string `json:"protocols,omitempty"`
	// Features lists the clusters that have opted in to each feature.
	Features map[string][]string `json:"features,omitempty"`
}

// SetAgents groups the clusters by agent version, protocol and feature.
func (v *Versions) SetAgents(clusters []Object[v1alpha1.RemoteClusterStatus]) {
	v.Agents, v.Protocols, v.Features = map[string][]string{}, map[int32][]string{}, map[string][]string{}
	for _, c := range clusters {
		if version := c.Status.AgentVersion; version != "" {
			v.Agents[version] = append(v.Agents[version], c.Name)
			protocol := max(1, c.Status.Protocol)
			v.Protocols[protocol] = append(v.Protocols[protocol], c.Name)
		}
		for _, feature := range c.Status.Features {
			v.Features[string(feature)] = append(v.Features[string(feature)], c.Name)
		}
	}
}

// SetHubImage takes the image from the hub's Deployment, ignoring injected containers.
func (v *Versions) SetHubImage(hub *appsv1.Deployment) {
	for _, container := range hub.Spec.Template.Spec.Containers {
		if container.Name == names.Hub {
			v.HubImage = text.Line(container.Image, v1alpha1.MaxMessageLength)
		}
	}
}
