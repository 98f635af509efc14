package view

import (
	"context"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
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

// ReadHub adds what the user may see of the hub and the agents.
func (v *Versions) ReadHub(ctx context.Context, hub *read.Hub) error {
	clusters, err := read.List[read.Object[v1alpha1.RemoteClusterStatus]](ctx, hub, read.RemoteClusters)
	if apierrors.IsNotFound(err) {
		return read.ErrNotInstalled
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	v.Agents, v.Protocols, v.Features = map[string][]string{}, map[int32][]string{}, map[string][]string{}
	for _, c := range clusters {
		if version := c.Status.AgentVersion; version != "" {
			v.Agents[version] = append(v.Agents[version], c.Name)
			protocol := max(1, c.Status.Protocol)
			v.Protocols[protocol] = append(v.Protocols[protocol], c.Name)
		}
		for _, feature := range featureNames(c.Status.Features) {
			v.Features[feature] = append(v.Features[feature], c.Name)
		}
	}
	deployments, err := read.List[appsv1.Deployment](ctx, hub, read.HubDeployment)
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	if len(deployments) > 0 {
		v.HubImage = text.Line(install.ImageOf(&deployments[0]), v1alpha1.MaxMessageLength)
	}
	return nil
}

// Lines implements Report.
func (v *Versions) Lines(s screen.Screen, _ time.Time) []screen.Line {
	lines := []screen.Line{screen.Plain.Text("Plugin: " + v.Plugin)}
	if v.HubImage != "" {
		lines = append(lines, screen.Plain.Text("Hub:    "+v.HubImage))
	}
	for _, version := range slices.Sorted(maps.Keys(v.Agents)) {
		lines = append(lines, s.Paragraph(screen.Plain.Textf("Agents: %s on %s", version, text.List(v.Agents[version])))...)
	}
	for _, protocol := range slices.Sorted(maps.Keys(v.Protocols)) {
		lines = append(lines, s.Paragraph(screen.Plain.Textf("Protocol: %d on %s", protocol, text.List(v.Protocols[protocol])))...)
	}
	for _, feature := range slices.Sorted(maps.Keys(v.Features)) {
		lines = append(lines, s.Paragraph(screen.Plain.Textf("Feature: %s on %s", feature, text.List(v.Features[feature])))...)
	}
	return lines
}
