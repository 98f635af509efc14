package ytproxy

import (
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
)

const (
	online   = "online"
	offline  = "offline"
	disposed = "being_disposed"
)

// History counts what has happened at an address, over all of its processes and records.
type History struct {
	// Added counts the successful calls of add_maintenance.
	Added int
	// Ended counts jobs that finished or were interrupted, and Killed those whose process exited under them.
	Ended, Killed int
}

// node is an address. Its process and its record come and go independently, and either may be nil.
type node struct {
	process *process
	record  *record
	history History
}

type process struct {
	registersAt time.Time
	registered  bool
	// disabled is what the last heartbeat's answer said.
	disabled bool
	// jobs has the time at which each job ends.
	jobs []time.Time
}

type record struct {
	state                  string
	registerTime, lastSeen time.Time
	// abandonedAt is when the registered process exited, or zero.
	abandonedAt time.Time
	// userSlots is what the last heartbeat said.
	userSlots int
	requests  map[string]storedRequest
	// custom has the attributes that users have set.
	custom yson.Map
	// userAttributeKeys names the custom attributes that YTsaurus doesn't define.
	userAttributeKeys yson.List
}

func (n *node) exit(now time.Time) {
	if p := n.process; p != nil && p.registered {
		n.history.Killed += len(p.jobs)
		n.record.abandonedAt = now
	}
	n.process = nil
}

func (n *node) tick(now time.Time, o Options, routed bool) {
	p, r := n.process, n.record
	switch {
	case r == nil:
	case r.state == disposed:
		r.state = offline
	case r.state == online && (r.has("ban") || !r.abandonedAt.IsZero() && now.Sub(r.abandonedAt) >= o.Lease):
		r.state = disposed
		if p != nil {
			p.registered = false
		}
	}
	if p == nil {
		return
	}
	running := len(p.jobs)
	p.jobs = slices.DeleteFunc(p.jobs, func(end time.Time) bool { return !end.After(now) })
	n.history.Ended += running - len(p.jobs)
	switch {
	case p.registered && now.Sub(r.lastSeen) >= o.Heartbeat:
		n.heartbeat(now, o)
	case !p.registered && routed && !now.Before(p.registersAt):
		n.register(now, o)
	}
}

// register ejects an earlier process, and succeeds only once the record is fully offline.
func (n *node) register(now time.Time, o Options) {
	if n.record == nil {
		n.record = &record{state: offline, requests: map[string]storedRequest{}, custom: yson.Map{}}
	}
	switch r := n.record; {
	case r.state == online:
		r.state = disposed
	case r.state == offline && !r.has("ban"):
		r.state, r.registerTime, r.abandonedAt, n.process.registered = online, now, time.Time{}, true
		n.heartbeat(now, o)
	}
}

// heartbeat is the only exchange between a process and its record, so each side lags behind the other.
func (n *node) heartbeat(now time.Time, o Options) {
	p, r := n.process, n.record
	r.lastSeen, r.userSlots = now, len(p.jobs)
	p.disabled = r.has("disable_scheduler_jobs") || r.has("decommission")
	for i, end := range p.jobs {
		if limit := now.Add(o.InterruptionTimeout); p.disabled && end.After(limit) {
			p.jobs[i] = limit
		}
	}
}

func (r *record) attributes() yson.Map {
	requests := yson.Map{}
	for id, q := range r.requests {
		requests[id] = yson.Map{"type": yson.String(q.Type), "user": yson.String(q.User), "comment": yson.String(q.Comment), "timestamp": instant(q.added)}
	}
	all := yson.Map{
		"state": yson.String(r.state), "last_seen_time": instant(r.lastSeen), "flavors": yson.Strings("exec"),
		"maintenance_requests": requests, "user_tags": yson.List{}, "resource_limits_overrides": yson.Map{},
		"user_attribute_keys": r.userAttributeKeys,
	}
	for requestType, flag := range flags {
		all[flag] = yson.Bool(r.has(requestType))
	}
	if r.state == online {
		all["register_time"], all["resource_usage"] = instant(r.registerTime), yson.Map{"user_slots": yson.Int(r.userSlots)}
	}
	return yson.Merge(all, r.custom)
}

func instant(t time.Time) yson.String {
	return yson.String(t.UTC().Format("2006-01-02T15:04:05.000000Z"))
}
