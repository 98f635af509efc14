package ytsidecar

import (
	"cmp"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
)

const (
	// addRetryDelay lets a request whose answer was lost show on the record, since adding isn't idempotent.
	addRetryDelay = 2 * callTimeout
	// maxRemovalTime outlasts the longest of YTsaurus' default leases, which is two minutes.
	maxRemovalTime = 150 * time.Second
	// exitMargin lets the sidecar exit before the kubelet kills it.
	exitMargin = 2 * time.Second
)

// action is what the sidecar should do next.
type action int

const (
	wait action = iota
	addRequest
	removeRequests
	removeRecord
	// finish means that nothing is left to clean up.
	finish
)

// whileRunning decides on readiness. Only a record that was read can make a ready node unready.
func whileRunning(s state, r record, address string) (state, action) {
	if s.FirstSeen.IsZero() {
		s.FirstSeen = r.LastSeen
	}
	// A record stays online for a while after its process dies. The comparison with Started involves
	// two clusters' clocks. If ours is ahead, the next heartbeat proves that the process is alive.
	s.Current = s.Current || r.State != online || r.RegisterTime.After(s.Started) || r.LastSeen.After(s.FirstSeen)
	// An earlier pod may add its request late, if it was deleted by force and its machine returns.
	leftover := s.hasUntriedRequests(r)

	switch {
	case !r.exists():
		s.UnreadyCause = "the masters have no record of " + address + "; check the node's route to them, and its log"
	case r.Banned:
		s.UnreadyCause = address + " is banned"
	case r.State != online:
		s.UnreadyCause = address + " is " + r.describeState() + " at the masters"
	case !s.Current:
		s.UnreadyCause = "the record of " + address + " is still that of an earlier process"
	case leftover:
		s.UnreadyCause = address + " still has the maintenance request of an earlier pod"
	default:
		s.UnreadyCause = ""
	}
	s.Ready = s.UnreadyCause == ""
	if leftover {
		return s, removeRequests
	}
	return s, wait
}

// whileDraining adds the request, and releases the node once it runs no job.
func whileDraining(s state, r record, heartbeat time.Duration, now time.Time) (state, action) {
	switch {
	case !r.exists() || r.State == offline:
		s.Released, s.DrainFailure = true, ""
	case len(r.requestIDs(s.comment())) == 0:
		s.RequestedAt = time.Time{}
		if now.Sub(s.AttemptedAt) >= addRetryDelay {
			s.AttemptedAt = now
			return s, addRequest
		}
	case s.RequestedAt.IsZero():
		s.RequestedAt, s.DrainFailure = now, ""
	default:
		// The node takes jobs until one heartbeat tells it of the request, and only the next is sure to count
		// them all. A quarter more allows for late heartbeats.
		settled := now.Sub(s.RequestedAt) >= 2*heartbeat+heartbeat/4
		s.Released, s.DrainFailure = settled && r.Usage.UserSlots != nil && *r.Usage.UserSlots == 0, ""
	}
	return s, wait
}

// releaseIfLate ends a drain that has used up its part of the grace period.
func releaseIfLate(s state, stopped time.Time, grace time.Duration, now time.Time) state {
	if !s.Released && now.Sub(stopped) >= sidecar.DrainTime(grace) {
		s.Released, s.DrainFailure = true, cmp.Or(s.DrainFailure, "the grace period is nearly over, and jobs may still run")
	}
	return s
}

// afterDrain removes our request once the node has exited, since the next pod may have no sidecar. It removes the
// record once that is offline, unless it has anything of someone else's.
func afterDrain(s state, r record, exited bool) action {
	switch {
	case !r.exists():
		return finish
	case (exited || r.State == offline) && s.hasUntriedRequests(r):
		return removeRequests
	case r.State != offline:
		return wait
	case len(r.Requests)+len(r.UserAttributes)+len(r.UserTags)+len(r.Overrides) > 0:
		return finish
	default:
		return removeRecord
	}
}

// exitDeadline is when a sidecar that got SIGTERM gives up on the record. stopped is zero if no preStop hook has run.
func exitDeadline(stopped, terminated time.Time, grace time.Duration) time.Time {
	if stopped.IsZero() {
		stopped = terminated
	}
	return terminated.Add(min(maxRemovalTime, stopped.Add(grace-exitMargin).Sub(terminated)))
}
