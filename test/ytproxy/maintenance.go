package ytproxy

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
)

// flags has the attribute that each type of request makes true.
var flags = map[string]string{
	"ban": "banned", "decommission": "decommissioned", "disable_scheduler_jobs": "disable_scheduler_jobs",
	"disable_write_sessions": "disable_write_sessions", "disable_tablet_cells": "disable_tablet_cells", "pending_restart": "pending_restart",
}

// Request is a maintenance request.
type Request struct{ Type, User, Comment string }

type storedRequest struct {
	Request
	added time.Time
}

func (r *record) has(requestType string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.requests)), func(q storedRequest) bool { return q.Type == requestType })
}

func (c *Cluster) addRequest(r *record, q Request) (id string) {
	c.lastID++
	// The ids have one length, so they sort by age.
	id = fmt.Sprintf("%x-1-2-3", 1<<28+c.lastID)
	r.requests[id] = storedRequest{q, c.now}
	return id
}

// target finds the node of a maintenance command.
func (c *Cluster) target(call call) (*node, *failure) {
	if component := call.text("component"); component != "cluster_node" {
		return nil, fail(codeGeneric, "Unsupported maintenance component %q", component)
	}
	n := c.nodes[call.text("address")]
	if n == nil || n.record == nil {
		err := fail(codeGeneric, "No such node")
		err.Attributes["address"] = call.text("address")
		return nil, err
	}
	return n, nil
}

func (c *Cluster) addMaintenance(call call) (yson.Value, *failure) {
	if flags[call.text("type")] == "" || call.parameters["comment"] == nil {
		return nil, fail(codeGeneric, "A maintenance request needs a known type and a comment")
	}
	n, err := c.target(call)
	if err != nil {
		return nil, err
	}
	n.history.Added++
	id := yson.String(c.addRequest(n.record, Request{call.text("type"), call.user, call.text("comment")}))
	if call.is("supports_per_target_response") {
		return yson.Map{call.text("address"): id}, nil
	}
	return yson.Map{"id": id}, nil
}

func (c *Cluster) removeMaintenance(call call) (yson.Value, *failure) {
	ids, hasIDs := call.parameters["ids"].(yson.List)
	id, user, requestType, mine := call.text("id"), call.text("user"), call.text("type"), call.is("mine")
	filtered := hasIDs || mine || id+user+requestType != ""
	if filtered == call.is("all") || hasIDs && (id != "" || len(ids) == 0) || mine && user != "" {
		return nil, fail(codeGeneric, "Invalid combination of maintenance filters")
	}
	n, err := c.target(call)
	if err != nil {
		return nil, err
	}
	if mine {
		user = call.user
	}
	allows := func(filter, value string) bool { return filter == "" || filter == value }
	counts := yson.Map{}
	for key, q := range n.record.requests {
		if allows(id, key) && allows(user, q.User) && allows(requestType, q.Type) && (!hasIDs || slices.Contains(ids, yson.Value(yson.String(key)))) {
			delete(n.record.requests, key)
			soFar, _ := counts[q.Type].(yson.Int)
			counts[q.Type] = soFar + 1
		}
	}
	if call.is("supports_per_target_response") {
		return yson.Map{call.text("address"): counts}, nil
	}
	return counts, nil
}
