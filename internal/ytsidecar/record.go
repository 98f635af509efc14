package ytsidecar

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

const (
	online      = "online"
	offline     = "offline"
	disableJobs = "disable_scheduler_jobs"
)

// record is a node's record at the masters. It is zero if there is none.
type record struct {
	State    string             `json:"state"`
	Banned   bool               `json:"banned"`
	LastSeen time.Time          `json:"last_seen_time"`
	Requests map[string]request `json:"maintenance_requests"`
	// Only an administrator sets these three.
	UserAttributes []string                   `json:"user_attribute_keys"`
	UserTags       []string                   `json:"user_tags"`
	Overrides      map[string]json.RawMessage `json:"resource_limits_overrides"`
	// These two are absent unless the node is alive.
	RegisterTime time.Time `json:"register_time"`
	Usage        struct {
		UserSlots *int `json:"user_slots"`
	} `json:"resource_usage"`
}

var recordAttributes = []string{
	"state", "banned", "last_seen_time", "maintenance_requests", "user_tags", "resource_limits_overrides", "register_time", "resource_usage",
	"user_attribute_keys",
}

type request struct {
	Type    string `json:"type"`
	Comment string `json:"comment"`
}

func (r record) exists() bool { return r.State != "" }

// requestIDs lists the requests to disable jobs whose comment starts with prefix.
func (r record) requestIDs(prefix string) (ids []string) {
	for id, q := range r.Requests {
		if q.Type == disableJobs && strings.HasPrefix(q.Comment, prefix) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// describeState quotes only known states, because no text of the proxy's may reach a log.
func (r record) describeState() string {
	if slices.Contains([]string{offline, "registered", "restarted", "unregistered", "being_disposed", "mixed"}, r.State) {
		return r.State
	}
	return "not online"
}
