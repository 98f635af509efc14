package ytsidecar

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
)

// state is what the sidecar knows about one process of the node. It is stored, for the probe and for a restarted sidecar.
type state struct {
	// Started identifies the process.
	Started time.Time `json:"started"`

	// FirstSeen is the record's last_seen_time when the sidecar first read it.
	FirstSeen time.Time `json:"firstSeen"`
	// Current is true once the record no longer describes an earlier process.
	Current bool `json:"current"`
	// Tried identifies the requests that the sidecar last asked to remove. Those of another user are still there.
	Tried string `json:"tried"`
	Ready bool   `json:"ready"`
	// UnreadyCause says why Ready is false.
	UnreadyCause string `json:"unreadyCause"`

	// AttemptedAt is when the sidecar last tried to add its request.
	AttemptedAt time.Time `json:"attemptedAt"`
	// RequestedAt is when the sidecar first saw its request on the record.
	RequestedAt time.Time `json:"requestedAt"`
	// Released is true once the preStop hooks may end.
	Released bool `json:"released"`
	// DrainFailure says what holds up the drain, or why it ended with jobs perhaps still running.
	DrainFailure string `json:"drainFailure"`
}

// commentPrefix marks the requests of all sidecars, of any release.
const commentPrefix = "Flotilla is stopping this node's pod"

// comment marks the request for this process.
func (s state) comment() string {
	return fmt.Sprintf("%s (started at %s)", commentPrefix, s.Started.UTC().Format(time.RFC3339Nano))
}

// hasUntriedRequests reports whether a record has requests of a sidecar, which this one hasn't yet asked to remove.
func (s state) hasUntriedRequests(r record) bool {
	ids := r.requestIDs(commentPrefix)
	return len(ids) > 0 && digest(ids) != s.Tried
}

func digest(ids []string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(ids, " "))))
}

// complaint is the output of the readiness probe, or "" if the probe passes.
func (s state) complaint() string {
	switch {
	case s.DrainFailure != "":
		return sidecar.DrainFailed + s.DrainFailure
	case s.Ready:
		return ""
	case s.UnreadyCause == "":
		return sidecar.NotRegistered + "the node is starting"
	default:
		return sidecar.NotRegistered + s.UnreadyCause
	}
}
