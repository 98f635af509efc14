// Package upgrade starts a fleet on each pinned release, and upgrades it to the checkout as a user would.
package upgrade

import (
	"testing"

	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// The spokes. eu-2 and edge have substrate. edge is in push mode, and is never joined again.
const eu1, eu2, edge = "eu-1", "eu-2", "edge"

// The namespaces.
const (
	// steadyNamespace has every kind, a halted rollout and an orphan. No upgrade may change anything there.
	steadyNamespace = "steady"
	// movingNamespace has a move under way, which advances by one replica after each upgrade.
	movingNamespace = "moving"
	// editedNamespace has every kind too, to edit once the hub is upgraded.
	editedNamespace = "edited"
	// addedNamespace gets every kind from the new hub, while the agents are old.
	addedNamespace = "added"
	// manifestsNamespace has a ManifestWorkload.
	manifestsNamespace = "manifests"
)

func TestSlowUpgrade(t *testing.T) {
	check.Slow(t)
	for _, release := range binaries.Releases() {
		t.Run(release.Name, func(t *testing.T) { upgradeFrom(t, release) })
	}
}

func upgradeFrom(t *testing.T, release binaries.Release) {
	e := startFleet(t, release)
	e.step("the release runs every kind", e.createFixtures)
	oldMetrics := e.scrapeMetrics()

	e.step("the hub's upgrade disturbs nothing", e.upgradeHub)
	e.step("the old plugin works with the new hub", func() {
		e.readWithOldPlugin()
		e.Must(e.fleet.Spoke(eu2).JoinWithRelease(e.ctx))
	})
	e.step("old spokes scale, update, repair and remove old workloads", func() { e.changeEveryKind(editedNamespace) })
	e.step("old spokes take new workloads", func() {
		e.applyEveryKind(addedNamespace, "v1", 3)
		e.awaitEveryKind(addedNamespace, 3)
	})
	e.step("old spokes restart every kind", func() {
		e.restartEveryKind(addedNamespace)
		e.freeze(addedNamespace)
	})

	e.step("the first agent's upgrade disturbs nothing", func() { e.upgradeAgent(eu1) })
	e.step("the metrics are compatible", func() { e.compareMetrics(oldMetrics, e.scrapeMetrics()) })
	e.step("a ManifestWorkload avoids old spokes and says why", e.placeManifestWorkload)
	e.step("the old plugin works beside a kind that it doesn't know", e.readWithOldPlugin)
	e.step("the second agent's upgrade disturbs nothing", func() { e.upgradeAgent(eu2) })
	e.step("the move has finished", e.finishMove)

	e.step("new agents scale, update, repair and remove what old ones made", func() { e.changeEveryKind(addedNamespace) })
	e.step("rendering every kind again restarts no pod", e.orphanAndAdoptEveryKind)
	e.step("the old plugin steers rollouts and drains", e.writeWithOldPlugin)
}
