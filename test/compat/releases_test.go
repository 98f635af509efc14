package compat

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

// checkReleases fails for each change that compare finds and no exception allows.
func checkReleases(t *testing.T, area Area, compare func(t *testing.T, release binaries.Release) []string) {
	t.Helper()
	for _, release := range binaries.Releases() {
		t.Run(release.Name, func(t *testing.T) { must(t, Check(release.Name, area, compare(t, release))) })
	}
}

// sources returns the folders of a release and of the checkout.
func sources(t *testing.T, release binaries.Release) (before, after string) {
	t.Helper()
	before, err := release.Source(t.Context())
	must(t, err)
	after, err = binaries.Root()
	must(t, err)
	return before, after
}

func TestSlowGoAPIIsCompatible(t *testing.T) {
	check.Slow(t)
	checkReleases(t, AreaGo, func(t *testing.T, release binaries.Release) []string {
		before, after := sources(t, release)
		apidiff, err := binaries.BuildAPIDiff(t.Context())
		must(t, err)
		changes, err := CompareGo(t.Context(), apidiff, before, after)
		must(t, err)
		return changes
	})
}

func TestCRDsAreCompatible(t *testing.T) {
	checkReleases(t, AreaCRDs, func(t *testing.T, release binaries.Release) []string {
		oldRoot, root := sources(t, release)
		before, err := ReadCRDs(oldRoot)
		must(t, err)
		after, err := ReadCRDs(root)
		must(t, err)
		return CompareCRDs(before, after)
	})
}

func TestCommandsAreCompatible(t *testing.T) {
	checkReleases(t, AreaFlags, func(t *testing.T, release binaries.Release) []string {
		oldBin, err := release.Build(t.Context(), nil)
		must(t, err)
		bin, err := binaries.Build(t.Context(), nil, "Flotilla", binaries.HubPackage, binaries.AgentPackage, binaries.PluginPackage)
		must(t, err)
		before, err := ReadCommands(t.Context(), oldBin)
		must(t, err)
		after, err := ReadCommands(t.Context(), bin)
		must(t, err)

		// A help that isn't understood would leave nothing to compare.
		wantEqual(t, before["flotilla-hub"]["leader-elect"], Flag{Default: "true"})
		wantEqual(t, before["flotilla-agent"]["allow-namespaces"], Flag{Argument: "string", Default: `"default"`})
		wantEqual(t, before["kubectl flotilla"]["namespace"], Flag{Shorthand: "n", Argument: "string"})
		wantEqual(t, before["kubectl flotilla rollout status"]["watch"].Default, "true")
		wantEqual(t, before["kubectl flotilla cluster"]["output"].Shorthand, "o")
		return CompareCommands(before, after)
	})
}

func TestExceptionsNamePinnedReleases(t *testing.T) {
	for _, e := range exceptions {
		if !slices.ContainsFunc(binaries.Releases(), func(r binaries.Release) bool { return r.Name == e.release }) {
			t.Errorf("the exception for %q is for %q, which isn't pinned", e.change, e.release)
		}
	}
}
