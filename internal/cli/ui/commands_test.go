package ui

import (
	"testing"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestACommandIsSafeToPasteOrIsLeftOut(t *testing.T) {
	const start = "kubectl flotilla drain eu-1 "
	for _, c := range []struct{ value, flag, want string }{
		{"eu-1", "--context=arn:aws:eks:eu-west-1:1:cluster/hub", start + "--context=arn:aws:eks:eu-west-1:1:cluster/hub"},
		{"eu-1", "--context=my $hub; x", start + "'--context=my $hub; x'"},
		{"eu-1", `--kubeconfig=C:\kube\config`, start + `'--kubeconfig=C:\kube\config'`},
		{"eu-1", "--context=it's", ""},
		{"eu-1", "--context=it’s", ""},
		{"eu-1", "--context=a\nb", ""},
		{"eu-1", `--context=a\`, ""},
		{"eu-1; x", "--context=hub", ""},
		{"$(x)", "--context=hub", ""},
		{"eu-1\n", "--context=hub", ""},
		{"--all", "--context=hub", ""},
		{"", "--context=hub", ""},
	} {
		var got string
		for _, command := range (Hub{Flags: []string{c.flag}}).command("", "drain %s", c.value) {
			got = command.Line
		}
		if got != c.want {
			t.Errorf("%q with %q: got %q, want %q", c.value, c.flag, got, c.want)
		}
	}
}

func TestTheFirstCommandEndsARolloutsWait(t *testing.T) {
	for _, c := range []struct {
		state string
		phase v1alpha1.RolloutPhase
		want  string
	}{
		{v1alpha1.ReasonRolloutHalted, v1alpha1.RolloutHalted, "rollout undo runner/ci -n team --to-revision aaaa"},
		{v1alpha1.ReasonAwaitingApproval, v1alpha1.RolloutAwaitingApproval, "rollout approve runner/ci -n team --stage us --revision bbbb"},
		{v1alpha1.ReasonPaused, v1alpha1.RolloutPaused, "rollout resume runner/ci -n team"},
		{v1alpha1.ReasonProgressing, v1alpha1.RolloutProgressing, "rollout pause runner/ci -n team"},
		{v1alpha1.ReasonReady, v1alpha1.RolloutComplete, "status runner/ci -n team"},
	} {
		w := runner()
		w.State, w.Revision, w.Paused = c.state, "bbbb", c.phase == v1alpha1.RolloutPaused
		w.Rollout = &v1alpha1.RolloutStatus{Phase: c.phase, Stage: "us", LastGoodRevision: "aaaa"}
		if got := (Hub{}).workloadCommands(w)[0].Line; got != "kubectl flotilla "+c.want {
			t.Errorf("%s: got %q", c.state, got)
		}
	}
}
