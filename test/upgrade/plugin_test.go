package upgrade

import (
	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// readWithOldPlugin runs the commands that change nothing.
func (e *testEnv) readWithOldPlugin() {
	revision := e.frozen[steadyNamespace].Revisions[halted.String()]
	for _, c := range []struct{ args, want []string }{
		{[]string{"version"}, []string{"example.com/flotilla:next", e.release.Name}},
		{[]string{"clusters", "-A", "--check"}, []string{"3 clusters: 3 Ready"}},
		{[]string{"status", "-A"}, []string{"runner/ci", "podspecworkload/web", "workerpool/sandboxes", "remoteexecnodes/compute", "resourcebundlestate/runners", "RolloutHalted"}},
		{[]string{"status", "runner/ci", "-n", steadyNamespace, "--check"}, []string{"3/3 Ready", "Deployment ci"}},
		{[]string{"rollout", "status", "workerpool/sandboxes", "-n", steadyNamespace}, []string{"Complete"}},
		{[]string{"rollout", "history", "runner/halted", "-n", steadyNamespace}, []string{revision, "example.com/runner:missing"}},
		{[]string{"plan", "--without", eu1}, []string{"Runner steady/ci", "Nothing was written"}},
		{[]string{"orphans"}, []string{"runner/orphaned steady"}},
	} {
		if err := check.ContainsWords(e.oldPlugin(c.args...), c.want...); err != nil {
			e.Errorf("%s: %v", c.args, err)
		}
	}
	// The old plugin works out the revision by itself, and must arrive at the new hub's.
	const manifest = `{"apiVersion": "flotilla.dev/v1alpha1", "kind": "WorkerPool", "metadata": {"name": "sandboxes", "labels": {"workload": "agents"}},
  "spec": {"ateomImage": "example.com/ateom:v1", "replicas": 6, "template": {"resources": {"requests": {"cpu": "100m", "memory": "256Mi"}}},
    "rollout": {"maxConcurrent": 3}}}`
	out, err := e.fleet.ReleaseKubectl(e.ctx, manifest, "flotilla", "plan", "-f", "-", "-n", steadyNamespace)
	e.Must(err, check.ContainsWords(out, "3 → 6 replicas", "edge 1 2 1 to start eu-1 1 2 1 to start eu-2 1 2 1 to start"), check.Equal(check.ContainsWords(out, "Revision") == nil, false))
}

// writeWithOldPlugin comes last, since it changes what the other steps keep still.
func (e *testEnv) writeWithOldPlugin() {
	rollout := func(command string) string {
		e.Helper()
		return e.oldPlugin("rollout", command, "runner/halted", "-n", steadyNamespace)
	}
	awaitPhase := func(want v1alpha1.RolloutPhase) {
		e.Helper()
		e.await(halted, "is "+string(want), func(status *v1alpha1.FleetStatus) error { return check.Equal(phaseOf(status), want) })
	}
	// The revision to go back to is one that the old hub stored.
	rollout("undo")
	e.awaitReady(halted, shares{eu1: 1, eu2: 1, edge: 1})
	rollout("pause")
	e.editSpec(halted, `{"image": "example.com/runner:v2", "rollout": {"progressDeadlineSeconds": 600, "maxConcurrent": 3, "stages": [{"name": "all", "requireApproval": true}]}}`)
	awaitPhase(v1alpha1.RolloutPaused)
	rollout("resume")
	awaitPhase(v1alpha1.RolloutAwaitingApproval)
	rollout("approve")
	e.Must(check.ContainsWords(rollout("status"), "Complete"))

	e.oldPlugin("orphans", "--delete")
	e.awaitOrphans()

	e.oldPlugin("cordon", edge)
	e.oldPlugin("drain", eu1, "--timeout", waitTimeout.String())
	for _, w := range append(everyKind(steadyNamespace), halted) {
		e.awaitReady(w, shares{eu2: 2, edge: 1})
	}
	e.awaitReady(chart, shares{eu2: 3})
	e.oldPlugin("uncordon", eu1, edge)
	// A rebalance happens once, with the clusters as the hub then knows them.
	for _, spoke := range []string{eu1, edge} {
		e.Eventually("the hub has seen "+spoke+" uncordoned", func() error {
			rc := e.remoteCluster(spoke)
			return check.Equal(rc.Status.ObservedGeneration, rc.Generation)
		})
	}
	e.oldPlugin("rebalance", "runner/ci", "-n", steadyNamespace, "--timeout", waitTimeout.String())
	e.awaitReady(everyKind(steadyNamespace)[0], shares{eu1: 1, eu2: 1, edge: 1})
}
