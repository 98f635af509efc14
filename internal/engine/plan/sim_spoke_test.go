package plan

import (
	"slices"
	"strings"
	"time"
)

// spoke simulates a cluster, its agent and its one Bundle.
type spoke struct {
	Cluster
	// cutAt is when the link was cut, or zero while it works.
	cutAt time.Time
	// slots is how many pods its nodes hold, and slow keeps them from turning ready.
	slots int
	slow  bool

	// ordered is the Bundle's spec, applied the agent's copy, and report the Bundle's status.
	ordered, applied                        Assignment
	generation, appliedAt, reportGeneration int
	report                                  ObservedShare
	pods                                    []pod
}

type pod struct {
	revision         string
	scheduled, ready bool
	// believed marks a pod that was ready in the last report. The hub can't know what has happened since.
	believed bool
}

// Revisions are named for how they behave.
func crashes(revision string) bool { return strings.HasPrefix(revision, "crashing") }
func tooBig(revision string) bool  { return strings.HasPrefix(revision, "huge") }
func sound(revision string) bool   { return !crashes(revision) && !tooBig(revision) }

func (s *spoke) count(keep func(pod) bool) (n int32) {
	for _, p := range s.pods {
		if keep(p) {
			n++
		}
	}
	return n
}

func (s *spoke) scheduled() int32 { return s.count(func(p pod) bool { return p.scheduled }) }

// apply fetches the order, and scales at once.
func (s *spoke) apply(ordered bool) bool {
	if !s.cutAt.IsZero() || s.appliedAt == s.generation {
		return false
	}
	s.applied, s.appliedAt = s.ordered, s.generation
	if !ordered {
		// A ReplicaSet drops its pending pods first, then its unready ones.
		worth := func(p pod) int { return number(p.scheduled) + number(p.believed) + 2*number(p.ready) }
		slices.SortStableFunc(s.pods, func(a, b pod) int { return worth(b) - worth(a) })
	}
	s.pods = s.pods[:min(len(s.pods), int(s.applied.Replicas))]
	for len(s.pods) < int(s.applied.Replicas) {
		s.pods = append(s.pods, pod{revision: s.applied.Revision})
	}
	return true
}

func number(b bool) int {
	if b {
		return 1
	}
	return 0
}

// run lets the pods take one step, and reports whether any did. Ready pods are replaced only while
// all the new ones are ready.
func (s *spoke) run() bool {
	var moved bool
	current := s.applied.Revision
	rolling := s.count(func(p pod) bool { return p.revision == current && !p.ready }) == 0
	replace := max(1, len(s.pods)/2)
	free := s.slots - int(s.scheduled())
	for i := range s.pods {
		switch p := &s.pods[i]; {
		case p.revision != current && (!p.ready || rolling && replace > 0):
			replace--
			*p = pod{revision: current, scheduled: p.scheduled && !tooBig(current), believed: p.believed}
		case !p.scheduled && free > 0 && !tooBig(p.revision):
			p.scheduled = true
			free--
		case p.scheduled && !p.ready && !s.slow && sound(p.revision):
			p.ready = true
		default:
			continue
		}
		moved = true
	}
	return moved
}

func (s *spoke) kill(n int) {
	for i := range s.pods[:min(n, len(s.pods))] {
		s.pods[i].ready = false
	}
}

// tell sends a report, and says whether it was news.
func (s *spoke) tell() bool {
	if !s.cutAt.IsZero() {
		return false
	}
	r := ObservedShare{Proven: s.report.Proven, Done: true, Scheduled: s.scheduled()}
	for i, p := range s.pods {
		if s.pods[i].believed = p.ready; p.ready {
			r.Ready++
			r.ReadySpan = int32(i + 1)
		}
		r.Done = r.Done && p.ready && p.revision == s.applied.Revision
		switch {
		case !p.scheduled && (tooBig(p.revision) || int(r.Scheduled) >= s.slots):
			r.Unschedulable++
			r.Problem = "Unschedulable"
		case p.scheduled && crashes(p.revision):
			r.Problem = "CrashLoopBackOff"
		}
	}
	if r.Done && len(s.pods) > 0 {
		r.Proven = s.applied.Revision
	}
	news := r != s.report || s.reportGeneration != s.appliedAt
	s.report, s.reportGeneration = r, s.appliedAt
	return news
}

// order writes the Bundle's spec.
func (s *spoke) order(o Assignment) {
	s.ordered = o
	s.generation++
}

// doubt forgets the pods that have died since the last report, which the hub knows to be too old.
func (s *spoke) doubt() {
	for i, p := range s.pods {
		s.pods[i].believed = p.believed && p.ready
	}
}

// current is what the hub reads from the Bundle.
func (s *spoke) current() ObservedShare {
	c := s.report
	c.Assignment, c.Acknowledged = s.ordered, s.reportGeneration == s.generation
	return c
}

// serving is how many ready pods the cluster is left with once it obeys its order.
func (s *spoke) serving(ordered bool) int32 {
	if !s.Live {
		return 0
	}
	var n int32
	for i, p := range s.pods {
		if p.believed && (!ordered || i < int(s.ordered.Replicas)) {
			n++
		}
	}
	return min(n, s.ordered.Replicas)
}

func (s *spoke) room(revision string) int64 {
	if tooBig(revision) {
		return 0
	}
	return max(0, int64(s.slots)-int64(s.ordered.Replicas))
}
