package view

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/duration"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// Note explains one thing that is wrong or unusual, for all the workloads or clusters that it is true of.
type Note struct {
	// State gives the note its severity.
	State string
	// Title names the matter in a word or two. It is often the same as State.
	Title   string
	Message string
	// A note has either Workloads or Clusters.
	Workloads []Workload
	Clusters  []Cluster
}

// BelowTitle is the message for a layout that shows the title, which it doesn't repeat.
func (n Note) BelowTitle() string {
	for _, separator := range []string{". ", ": "} {
		if rest, ok := strings.CutPrefix(n.Message, n.Title+separator); ok && rest != "" {
			first, size := utf8.DecodeRuneInString(rest)
			return string(unicode.ToUpper(first)) + rest[size:]
		}
	}
	return n.Message
}

// Notes says why each workload isn't ready, and then why replicas aren't where they would normally be.
func (o *Overview) Notes() []Note {
	all := lists.Map(lists.GroupBy(o.Unready(), func(w Workload) string { return w.Message }), func(group []Workload) Note {
		message := group[0].Message
		if len(group) == 1 {
			message = group[0].CompleteCommands(message)
		}
		return Note{State: group[0].State, Title: group[0].State, Message: message, Workloads: group}
	})
	displaced := slices.DeleteFunc(slices.Clone(o.Workloads), func(w Workload) bool {
		return slices.Contains([]string{"", v1alpha1.ReasonPlaced, w.State}, w.Placement.Reason) || w.State == StatePending
	})
	for _, group := range lists.GroupBy(displaced, func(w Workload) string { return w.Placement.Message }) {
		p := group[0].Placement
		all = append(all, Note{State: p.Reason, Title: p.Reason, Message: p.Reason + ". " + p.Message, Workloads: group})
	}
	return all
}

// Notes explains the clusters' problems, taints, pending removals, orphans and expiring tokens.
func (f *Fleet) Notes(now time.Time) []Note {
	// Messages that differ only in the cluster's name share a note.
	withoutName := func(c Cluster) string { return strings.ReplaceAll(c.Message, " "+c.Name+" ", " NAME ") }
	all := lists.Map(lists.GroupBy(f.Unready(), withoutName), func(group []Cluster) Note {
		message := group[0].Message
		if len(group) > 1 {
			message = withoutName(group[0])
		}
		return Note{State: group[0].State, Title: group[0].State, Message: message, Clusters: group}
	})
	add := func(title string, describe func(Cluster) string) {
		for _, group := range lists.GroupBy(f.Clusters, describe) {
			if message := describe(group[0]); message != "" {
				note := Note{State: StatePending, Title: title, Message: message, Clusters: group}
				if title == "" {
					note.Title = group[0].TaintState()
				}
				all = append(all, note)
			}
		}
	}
	add("", Cluster.taintNote)
	add("Removals pending", Cluster.removalNote)
	add("Orphans", Cluster.orphanNote)
	add("Token", func(c Cluster) string { return c.TokenNote(now) })
	return all
}

// TaintText writes a taint as kubectl does: "key=value:Effect".
func TaintText(t clusterv1.Taint) string {
	if t.Value == "" {
		return t.Key + ":" + string(t.Effect)
	}
	return t.Key + "=" + t.Value + ":" + string(t.Effect)
}

func (c Cluster) taintNote() string {
	effects := map[clusterv1.TaintEffect]string{
		clusterv1.TaintEffectNoSelect: "stay off", clusterv1.TaintEffectNoSelectIfNew: "add no replicas", clusterv1.TaintEffectPreferNoSelect: "use it last",
	}
	return strings.Join(lists.Map(c.Taints, func(t clusterv1.Taint) string {
		switch t.Key {
		case v1alpha1.TaintDrain:
			return `Drained: replicas move off, until "kubectl flotilla uncordon".`
		case v1alpha1.TaintCordon:
			return `Cordoned: it gets no more replicas, until "kubectl flotilla uncordon".`
		default:
			return fmt.Sprintf("Workloads %s unless they tolerate %s.", effects[t.Effect], TaintText(t))
		}
	}), " ")
}

func (c Cluster) removalNote() string {
	if c.PendingRemovalCount == 0 {
		return ""
	}
	return "When it returns, it removes " + listWorkloads(c.PendingRemovals, c.PendingRemovalCount) + "."
}

func (c Cluster) orphanNote() string {
	if c.OrphanCount == 0 {
		return ""
	}
	return "Still running, and no longer at the hub: " + listWorkloads(c.Orphans, c.OrphanCount) + `. See "kubectl flotilla orphans".`
}

// listWorkloads names a few of count workloads. A status lists only the first of them.
func listWorkloads(workloads []v1alpha1.WorkloadReference, count int32) string {
	shown := lists.Map(workloads[:min(len(workloads), 3)], v1alpha1.WorkloadReference.String)
	switch more := int(count) - len(shown); {
	case len(shown) == 0:
		return text.Count(more, "workload")
	case more > 0:
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), more)
	default:
		return strings.Join(shown, ", ")
	}
}

// TokenTimes returns how long the cluster's token stays valid, and its lifetime. ok is false if no expiry is known.
func (c Cluster) TokenTimes(now time.Time) (left, lifetime time.Duration, ok bool) {
	if c.Token == nil || c.Token.ExpiresAt == nil {
		return 0, 0, false
	}
	left = c.Token.ExpiresAt.Sub(now)
	// A Ready cluster with an expired token has an older agent, which left this report in place.
	return left, time.Duration(c.Token.LifetimeSeconds) * time.Second, left > 0 || !c.Ready
}

// TokenNote is empty while the cluster's token is renewed on time.
func (c Cluster) TokenNote(now time.Time) string {
	switch left, lifetime, ok := c.TokenTimes(now); {
	case !ok || left >= lifetime/2:
		return ""
	case left <= 0:
		return `Its token has expired, so it can't reconnect by itself. Run "kubectl flotilla join" again.`
	case c.Ready:
		return "Its token isn't being renewed, and expires in " + duration.HumanDuration(left) + "."
	default:
		return "Its token expires in " + duration.HumanDuration(left) + ". After that, it must be joined again."
	}
}
