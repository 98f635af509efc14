package health

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestAnExecNodeThatHasHadTimeToRegisterIsNotRegistered(t *testing.T) {
	const (
		old     = `state: {running: {startedAt: "2030-01-01T00:00:00Z"}}`
		young   = `state: {running: {startedAt: "2030-01-01T00:09:50Z"}}`
		refused = "Readiness probe failed: NotRegistered: it refuses the token\n"
	)
	for name, c := range map[string]struct{ sidecar, server, event, want string }{
		"with a cause":         {old, "ready: true, " + old, refused, "NotRegistered: The node isn't known to be online: it refuses the token."},
		"with no event":        {old, "ready: true, " + old, "", "NotRegistered: The node isn't known to be online: see the log"},
		"after a reboot":       {old + ", lastState: {terminated: {exitCode: 255}}", "ready: true, " + old, refused, "NotRegistered"},
		"just started":         {young, "ready: true, " + young, refused, ""},
		"just restarted":       {old, "ready: true, restartCount: 1, " + young, refused, ""},
		"crashing":             {old, "state: {terminated: {exitCode: 1}}", refused, "CrashLoopBackOff"},
		"registered, but deaf": {"ready: true, " + old, old, "Readiness probe failed: refused", "Unhealthy"},
	} {
		in := input(1, pod(t, "p", "new", "initContainerStatuses: [{name: yt-sidecar, "+c.sidecar+"}], containerStatuses: [{name: ytserver, "+c.server+"}]"))
		in.Warnings = map[types.UID][]corev1.Event{"p": {{Reason: "Unhealthy", Message: c.event}}}
		state, _ := State(in)
		var got string
		for _, p := range state.Problems {
			got += p.Reason + ": " + p.Message
		}
		// Only unschedulable replicas spill.
		if !strings.HasPrefix(got, c.want) || (got == "") != (c.want == "") || state.UnschedulableReplicas > 0 {
			t.Errorf("%s: got %q and %d unschedulable, want %q", name, got, state.UnschedulableReplicas, c.want)
		}
	}
}
