package simulator

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var plantFaults = flag.Bool("faults", false, "take each fix out in turn, and expect random histories to break a promise")

// fault is an edit of Flotilla's source that takes one fix out.
type fault struct{ name, file, fixed, faulty string }

const planner = "internal/engine/plan/"

var faults = []fault{
	{
		"a revision moves replicas before it runs anywhere", planner + "admission.go",
		`current.Why != "" && p.currentIsBase() &&`, `current.Why != "" &&`,
	},
	{
		"a cluster that refused the last good revision starts the next at once", planner + "admission.go",
		`c.Unsupported = cmp.Or(c.Unsupported, "it waits for the rollout, since it can't run the last good revision: "+own.Why)`, `c.revision = p.Revision`,
	},
	{
		"an incomplete install protects no pod", planner + "revision.go",
		`if o.UpdatedReady > 0 && !o.Down {`, `if false {`,
	},
	{
		"a failure leaves with its cluster's share", planner + "evidence.go",
		`if len(problems) > 0 && !r.newState.failed() {`, `if false {`,
	},
	{
		"a canary may crash and recover for ever", planner + "evidence.go",
		`case c.relapsing && !r.Policy.paused &&`, `case false &&`,
	},
	{
		"progress doesn't restart the deadline", planner + "evidence.go",
		`*since == 0 || progress > *highest &&`, `*since == 0 || false &&`,
	},
	{
		"a cluster with no ready pod waits for its turn", planner + "rollout.go",
		`case down && o.Problem != "" && (r.revisionChanged || r.resumed):`, `case down && o.Problem != "":
		return false
	case false:`,
	},
	{
		"a scale-up from zero starts the old image", planner + "revision.go",
		`state.FromZero = clean && (empty || state.FromZero)`, `state.FromZero = false && clean && empty`,
	},
	{
		"lost history makes a first install", planner + "revision.go",
		`earlier := p.earlierWorkingRevision()`, `earlier := p.earlierWorkingRevision()
		if len(p.History) <= 1 {
			earlier = ""
		}`,
	},
	{
		"lost history forgets a failure", "internal/engine/history.go",
		`return plan.StateFromStatus(status)`, `return h.State()`,
	},
	{
		"a scale-down ignores readiness", planner + "scaledown.go",
		`{p.surelyReady, p.perhapsReady, func`, `{func`,
	},
	{
		"a stalled workload is frozen", "internal/engine/stall.go",
		`if previous == nil ||`, `if true ||`,
	},
	{
		"a stopped scheduler goes unnoticed", "spoke/internal/health/creation.go",
		`case !o.elapsed(pod.CreationTimestamp.Time, controlPlaneDelay):`, `case true:`,
	},
	{
		"maxClusters keeps a cluster that is too small", planner + "maxclusters.go",
		`eligible = p.swapForRoom(eligible, limit)`, ``,
	},
	{
		"replicas don't follow new requests", planner + "admission.go",
		`if !p.Policy.NeedsFit() || c.share == 0 ||`, `if true || c.share == 0 ||`,
	},
	{
		"replicas that run no pod hold capacity", "internal/engine/capacity.go",
		`if bundle != c.bundle {`, `if false {`,
	},
	{
		"a cluster that isn't needed is called full", planner + "explain.go",
		`return "the other clusters take all the replicas"`, `return whyFull`,
	},
	{
		"a named cluster's refusal isn't mentioned", planner + "explain.go",
		` + p.explainRefusals()`, ``,
	},
}

// overlay writes a file for go's flag -overlay, which then compiles the module with the fault.
func (f fault) overlay(t *testing.T) string {
	t.Helper()
	original := must(filepath.Abs("../../../" + f.file))
	source := string(must(os.ReadFile(original)))
	if n := strings.Count(source, f.fixed); n != 1 {
		t.Fatalf("%s has %q %d times: update this fault", f.file, f.fixed, n)
	}
	faulty, overlay := filepath.Join(t.TempDir(), "faulty.go"), filepath.Join(t.TempDir(), "overlay.json")
	for name, data := range map[string][]byte{
		faulty:  []byte(strings.Replace(source, f.fixed, f.faulty, 1)),
		overlay: must(json.Marshal(map[string]map[string]string{"Replace": {original: faulty}})),
	} {
		if err := os.WriteFile(name, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return overlay
}

var firstViolation = regexp.MustCompile(`(?s)With -seed (\d+).*?breaks ("[^"]+")`)

// Without -faults, this only checks that each fault still applies to the source.
func TestRandomHistoriesFindEachFault(t *testing.T) {
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			overlay := f.overlay(t)
			if !*plantFaults {
				return
			}
			out, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, ".", "-run", "TestSimulatedHistories",
				"-failfast", fmt.Sprint("-histories=", *histories)).CombinedOutput()
			found := firstViolation.FindSubmatch(out)
			if found == nil {
				t.Fatalf("no history breaks a promise:\n%s", out)
			}
			t.Logf("History %s breaks %s", found[1], found[2])
		})
	}
}
