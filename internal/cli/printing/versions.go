package printing

import (
	"maps"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

// Versions lays out one line for each version in use.
func Versions(v *view.Versions, s screen.Screen, _ time.Time) []screen.Line {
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
