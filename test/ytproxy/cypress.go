package ytproxy

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
)

// nodePath matches a list of nodes, an address in that list, and a path among the record's attributes.
var nodePath = regexp.MustCompile(`^//sys/(?:cluster|exec)_nodes(?:/([^/]+)(/@.*)?)?$`)

// resolve finds the record in a call's path. attribute starts with "/@", or is empty for the record itself.
func (c *Cluster) resolve(call call) (n *node, attribute string, err *failure) {
	if match := nodePath.FindStringSubmatch(call.text("path")); match != nil {
		if n = c.nodes[match[1]]; n != nil && n.record != nil {
			return n, match[2], nil
		}
	}
	return nil, "", noSuchPath(call)
}

func noSuchPath(call call) *failure {
	return fail(codeNoSuchPath, "Error resolving path %s", call.text("path"))
}

// requested keeps the attributes that the call asks for. An absent attribute is no error here.
func requested(call call, r *record) yson.Map {
	names, _ := call.parameters["attributes"].(yson.List)
	attributes := r.attributes()
	maps.DeleteFunc(attributes, func(name string, _ yson.Value) bool { return !slices.Contains(names, yson.Value(yson.String(name))) })
	return attributes
}

func withAttributes(call call, r *record, value yson.Value) yson.Value {
	if call.parameters["attributes"] == nil {
		return value
	}
	return yson.Attributed{Attributes: requested(call, r), Value: value}
}

func (c *Cluster) get(call call) (yson.Value, *failure) {
	n, attribute, err := c.resolve(call)
	if err != nil {
		return nil, err
	}
	var value yson.Value = n.record.attributes()
	switch {
	case attribute == "":
		value = withAttributes(call, n.record, yson.Entity{})
	case attribute != "/@":
		for key := range strings.SplitSeq(strings.TrimPrefix(attribute, "/@"), "/") {
			parent, _ := value.(yson.Map)
			if value = parent[key]; value == nil {
				return nil, noSuchPath(call)
			}
		}
	case call.parameters["attributes"] != nil:
		value = requested(call, n.record)
	}
	return yson.Map{"value": value}, nil
}

func (c *Cluster) exists(call call) (yson.Value, *failure) {
	_, err := c.get(call)
	return yson.Map{"value": yson.Bool(err == nil)}, nil
}

func (c *Cluster) list(call call) (yson.Value, *failure) {
	if match := nodePath.FindStringSubmatch(call.text("path")); match == nil || match[1] != "" {
		return nil, noSuchPath(call)
	}
	addresses := yson.List{}
	for _, address := range slices.Sorted(maps.Keys(c.nodes)) {
		if r := c.nodes[address].record; r != nil {
			addresses = append(addresses, withAttributes(call, r, yson.String(address)))
		}
	}
	return yson.Map{"value": addresses}, nil
}

func (c *Cluster) set(call call) (yson.Value, *failure) {
	n, attribute, err := c.resolve(call)
	if err != nil {
		return nil, err
	}
	name := strings.TrimPrefix(attribute, "/@")
	_, known := n.record.attributes()[name]
	if !known {
		n.record.userAttributeKeys = append(n.record.userAttributeKeys, yson.String(name))
	}
	if _, custom := n.record.custom[name]; custom || !known || name == "user_tags" || name == "resource_limits_overrides" {
		n.record.custom[name] = call.input
		return yson.Map{}, nil
	}
	for requestType, flag := range flags {
		if flag != name {
			continue
		}
		// Setting a flag replaces every request of its type, whoever made it.
		maps.DeleteFunc(n.record.requests, func(_ string, q storedRequest) bool { return q.Type == requestType })
		if call.input == yson.Bool(true) {
			c.addRequest(n.record, Request{Type: requestType, User: call.user})
		}
		return yson.Map{}, nil
	}
	return nil, fail(codeGeneric, "Attribute %q cannot be set", name)
}

func (c *Cluster) remove(call call) (yson.Value, *failure) {
	switch n, attribute, err := c.resolve(call); {
	case err != nil && call.is("force"):
	case err != nil:
		return nil, err
	case attribute != "":
		return nil, fail(codeGeneric, "Attribute %q cannot be removed", attribute)
	case n.record.state != offline:
		return nil, fail(codeGeneric, "Cannot remove node since it is not offline")
	default:
		n.record = nil
	}
	return yson.Map{}, nil
}
