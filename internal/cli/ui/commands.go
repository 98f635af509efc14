package ui

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

// command is a line to copy, which the page offers where another would have a button.
type command struct {
	Purpose, Line string
}

// Words lets the page wrap the line between words only, and not at a flag's hyphens.
func (c command) Words() []string { return strings.Split(c.Line, " ") }

// plainWord matches what no shell treats specially, and what can't be taken for a flag.
var plainWord = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_./:@+-]*$`)

// command fills each %s of a pattern with a value. Spokes and tenants choose some of the values, and shells
// disagree on quoting, so there is no command at all unless every value is a plain word.
func (h Hub) command(purpose, pattern string, values ...string) []command {
	for _, value := range values {
		if !plainWord.MatchString(value) {
			return nil
		}
		pattern = strings.Replace(pattern, "%s", value, 1)
	}
	words := []string{"kubectl flotilla", pattern}
	for _, flag := range h.Flags {
		// A kubeconfig may come from a stranger too. Within single quotes, only these are special to some shell.
		if strings.ContainsFunc(flag, func(r rune) bool { return !unicode.IsPrint(r) || unicode.Is(unicode.Quotation_Mark, r) }) ||
			strings.HasSuffix(flag, `\`) {
			return nil
		}
		if !plainWord.MatchString(strings.Replace(strings.TrimPrefix(flag, "--"), "=", "", 1)) {
			flag = "'" + flag + "'"
		}
		words = append(words, flag)
	}
	return []command{{purpose, strings.Join(words, " ")}}
}

// workloadCommands lists what the user is most likely to do next, the likeliest first.
func (h Hub) workloadCommands(w view.Workload) (all []command) {
	add := func(purpose, verb, flags string, values ...string) {
		all = append(all, h.command(purpose, verb+" %s -n %s"+flags, append([]string{w.Argument(), w.Namespace}, values...)...)...)
	}
	switch r := w.Rollout; {
	case r == nil:
	case w.RolloutFailed() && r.LastGoodRevision != "":
		add("Go back to the last good revision", "rollout undo", " --to-revision %s", r.LastGoodRevision)
	case w.Paused:
		add("Resume rollouts", "rollout resume", "")
	case r.Phase == v1alpha1.RolloutAwaitingApproval:
		// With the revision, a command that is pasted late can't approve a newer change.
		add("Approve this stage", "rollout approve", " --stage %s --revision %s", r.Stage, w.Revision)
	case w.RolloutActive() && !w.RolloutFailed():
		add("Pause the rollout", "rollout pause", "")
	}
	add("See it in a terminal", "status", "")
	if w.RunsPods() {
		add("Read its pods' events", "events", "")
	}
	return all
}

func (h Hub) clusterCommands(c view.Cluster) []command {
	var orphans []command
	if c.OrphanCount > 0 {
		orphans = h.command("List its orphans", "orphans %s", c.Name)
	}
	uncordon := h.command("Let it take replicas again", "uncordon %s", c.Name)
	preview := h.command("See where its replicas would go", "plan --without %s", c.Name)
	drain := h.command("Move every replica off it", "drain %s", c.Name)
	switch c.TaintState() {
	case "Drained":
		return slices.Concat(uncordon, orphans)
	case "Cordoned":
		return slices.Concat(uncordon, preview, drain, orphans)
	default:
		return slices.Concat(preview, h.command("Give it no more replicas", "cordon %s", c.Name), drain, orphans)
	}
}

// remedy offers the command that ends a rollout's wait, if that is why the workload is in that state.
func (h Hub) remedy(state string, w view.Workload) []command {
	if !slices.Contains([]string{
		v1alpha1.ReasonRolloutHalted, v1alpha1.ReasonRolledBack, v1alpha1.ReasonAwaitingApproval, v1alpha1.ReasonPaused,
	}, state) {
		return nil
	}
	all := h.workloadCommands(w)
	return all[:min(1, len(all))]
}
