package execnodes

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// maxAliasBytes is the most that aliases may add to one container.
const maxAliasBytes = 16 << 10

// parseContainer reads a container from YAML, which is any tenant's input.
func parseContainer(source string) (corev1.Container, error) {
	var c corev1.Container
	if err := checkAliases(source); err != nil {
		return c, err
	}
	// The library's JSON depends on the type that it is for, so the check must see the very bytes that are decoded.
	var refusal error
	err := yaml.UnmarshalStrict([]byte(source), &c, func(d *json.Decoder) *json.Decoder {
		var data json.RawMessage
		if refusal = d.Decode(&data); refusal == nil {
			refusal = checkQuantities(data)
		}
		if refusal != nil {
			data = nil
		}
		return json.NewDecoder(bytes.NewReader(data))
	})
	return c, cmp.Or(refusal, err)
}

// checkAliases measures the syntax tree, in which an alias is still a pointer.
func checkAliases(source string) error {
	if !strings.Contains(source, "*") {
		return nil
	}
	var root yamlv3.Node
	if err := yamlv3.Unmarshal([]byte(source), &root); err != nil {
		return err
	}
	if roomAfter(&root, false, maxAliasBytes) < 0 {
		return fmt.Errorf("its aliases expand to more than %d KiB", maxAliasBytes>>10)
	}
	return nil
}

// roomAfter takes from room the size of what aliases repeat in node. It stops below zero, which also ends a cycle.
func roomAfter(node *yamlv3.Node, repeated bool, room int) int {
	if node.Alias != nil {
		return roomAfter(node.Alias, true, room)
	}
	if repeated {
		room -= len(node.Value) + 1
	}
	for _, child := range node.Content {
		if room < 0 {
			break
		}
		room = roomAfter(child, repeated, room)
	}
	return room
}

// checkQuantities looks at each quantity of a container in JSON.
func checkQuantities(data []byte) error {
	var quantities struct {
		Resources struct{ Requests, Limits map[string]modestQuantity }
		Env       []struct {
			ValueFrom struct {
				ResourceFieldRef struct{ Divisor modestQuantity }
			}
		}
	}
	err := json.Unmarshal(data, &quantities)
	// Decoding goes on past a value of the wrong type, and a container's own types describe that fault better.
	if _, misfit := errors.AsType[*json.UnmarshalTypeError](err); misfit {
		return nil
	}
	return err
}

// modestQuantity refuses, without parsing it, a quantity whose digits would keep the hub busy for minutes.
type modestQuantity struct{}

var longExponent = regexp.MustCompile(`[eE][-+]?[0-9]{3}`)

func (*modestQuantity) UnmarshalJSON(data []byte) error {
	if len(data) > 64 || longExponent.Match(data) {
		return errors.New("a quantity is out of range")
	}
	return nil
}

// innermost drops the wrappers that tell of the YAML library's detour through JSON.
func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
