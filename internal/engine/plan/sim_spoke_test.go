package plan

import (
	"slices"
	"strings"
	"time"
)

// spoke simulates a cluster, its agent and its one Bundle.
type spoke struct {
	Cluster
	// cutAt is when the connection to the hub was cut, or zero while it works.
	cutAt time.Time
	// podCapacity is how many pods fit on the nodes. slow keeps pods from turning ready.
	podCapacity int
	slow        bool
	// stopping is true while an old pod is finishing its work.
	stopping bool

	// assigned is the Bundle's spec, applied is the AppliedBundle, and report is the Bundle's status.
	assigned, applied                       Assignment
	generation, appliedAt, reportGeneration int
	report                                  ObservedShare
	pods                                    []pod
}

type pod struct {
	revision         string
	scheduled, ready bool
	// reportedReady marks a pod that was ready in the last report. The hub can't know what has happened since.
	reportedReady bool
}

// A revision's name says how its pods behave.
func crashes(revision string) bool { return strings.HasPrefix(revision, "crashing") }
func tooBig(revision string) bool  { return strings.HasPrefix(revision, "huge") }
func works(revision string) bool   { return !crashes(revision) && !tooBig(revision) }

func (s *spoke) count(keep func(pod) bool) (n int32) {
	for _, p := range s.pods {
		if keep(p) {
			n++
		}
	}
	return n
}

func (s *spoke) scheduled() int32 { return s.count(func(p pod) bool { return p.scheduled }) }

// apply fetches the Bundle's spec, and scales at once.
func (s *spoke) apply(statefulSet bool) bool {
	if !s.cutAt.IsZero() || s.appliedAt == s.generation {
		return false
	}
	s.applied, s.appliedAt = s.assigned, s.generation
	if !statefulSet {
		// A ReplicaSet drops its pending pods first, then its unready ones.
		worth := func(p pod) int { return number(p.scheduled) + number(p.reportedReady) + 2*number(p.ready) }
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
	free := s.podCapacity - int(s.scheduled())
	for i := range s.pods {
		switch p := &s.pods[i]; {
		case p.revision != current && (!p.ready || rolling && replace > 0):
			replace--
			*p = pod{revision: current, scheduled: p.scheduled && !tooBig(current), reportedReady: p.reportedReady}
		case !p.scheduled && free > 0 && !tooBig(p.revision):
			p.scheduled = true
			free--
		case p.scheduled && !p.ready && !s.slow && works(p.revision):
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

// sendReport writes the Bundle's status, and reports whether it changed.
func (s *spoke) sendReport() bool {
	if !s.cutAt.IsZero() {
		return false
	}
	r := ObservedShare{Assignment: s.applied, ProvenRevision: s.report.ProvenRevision, Done: true, Scheduled: s.scheduled(), AwaitsStopping: s.stopping}
	for i, p := range s.pods {
		if s.pods[i].reportedReady = p.ready; p.ready {
			r.Ready++
			r.ReadySpan = int32(i + 1)
		}
		r.Done = r.Done && p.ready && p.revision == s.applied.Revision
		switch {
		case !p.scheduled && (tooBig(p.revision) || int(r.Scheduled) >= s.podCapacity):
			r.Unschedulable++
			r.Problem = "Unschedulable"
		case p.scheduled && crashes(p.revision):
			r.Problem, r.Failing = "CrashLoopBackOff", true
		}
		if p.revision == s.applied.Revision {
			r.Updated++
		} else {
			r.OldPods++
		}
	}
	r.UpdatedReady, r.Down = max(0, r.Ready-r.OldPods), r.Ready == 0
	if r.Done && len(s.pods) > 0 {
		r.ProvenRevision = s.applied.Revision
	}
	changed := r != s.report || s.reportGeneration != s.appliedAt
	s.report, s.reportGeneration = r, s.appliedAt
	return changed
}

// assign writes the Bundle's spec.
func (s *spoke) assign(o Assignment) {
	s.assigned = o
	s.generation++
}

// forgetDeadPods stops counting the pods that have died since the last report, for when the hub knows that report to be stale.
func (s *spoke) forgetDeadPods() {
	for i, p := range s.pods {
		s.pods[i].reportedReady = p.reportedReady && p.ready
	}
}

// observed is what the hub reads from the Bundle.
func (s *spoke) observed() ObservedShare {
	c := s.report
	if c.Revision != s.assigned.Revision {
		c.Done, c.Problem, c.Failing, c.Updated, c.OldPods, c.UpdatedReady = false, "", false, 0, 0, 0
	}
	c.Assignment, c.Acknowledged = s.assigned, s.reportGeneration == s.generation
	return c
}

// serving returns how many ready pods the cluster is left with once it applies its assignment.
func (s *spoke) serving(statefulSet bool) int32 {
	if !s.Live {
		return 0
	}
	var n int32
	for i, p := range s.pods {
		if p.reportedReady && (!statefulSet || i < int(s.assigned.Replicas)) {
			n++
		}
	}
	return min(n, s.assigned.Replicas)
}

func (s *spoke) freeCapacity(revision string) int64 {
	if tooBig(revision) {
		return 0
	}
	return max(0, int64(s.podCapacity)-int64(s.assigned.Replicas))
}
