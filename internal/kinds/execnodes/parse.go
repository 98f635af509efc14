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

// parseContainer reads a container from YAML that any tenant can write.
func parseContainer(source string) (corev1.Container, error) {
	var c corev1.Container
	if err := checkAliases(source); err != nil {
		return c, err
	}
	// The library's conversion to JSON depends on the target type, so check the same bytes that are decoded.
	var checkErr error
	err := yaml.UnmarshalStrict([]byte(source), &c, func(d *json.Decoder) *json.Decoder {
		var data json.RawMessage
		if checkErr = d.Decode(&data); checkErr == nil {
			checkErr = checkQuantities(data)
		}
		if checkErr != nil {
			data = nil
		}
		return json.NewDecoder(bytes.NewReader(data))
	})
	return c, cmp.Or(checkErr, err)
}

// checkAliases limits the expansion of YAML aliases. It works on the syntax tree, where an alias is still a pointer.
func checkAliases(source string) error {
	if !strings.Contains(source, "*") {
		return nil
	}
	var root yamlv3.Node
	if err := yamlv3.Unmarshal([]byte(source), &root); err != nil {
		return err
	}
	if remainingBudget(&root, false, maxAliasBytes) < 0 {
		return fmt.Errorf("its aliases expand to more than %d KiB", maxAliasBytes>>10)
	}
	return nil
}

// remainingBudget subtracts from budget the bytes that aliases repeat in node. It stops below zero, which also ends a cycle.
func remainingBudget(node *yamlv3.Node, repeated bool, budget int) int {
	if node.Alias != nil {
		return remainingBudget(node.Alias, true, budget)
	}
	if repeated {
		budget -= len(node.Value) + 1
	}
	for _, child := range node.Content {
		if budget < 0 {
			break
		}
		budget = remainingBudget(child, repeated, budget)
	}
	return budget
}

// checkQuantities checks the size of each quantity in a container, given as JSON.
func checkQuantities(data []byte) error {
	var quantities struct {
		Resources struct{ Requests, Limits map[string]boundedQuantity }
		Env       []struct {
			ValueFrom struct {
				ResourceFieldRef struct{ Divisor boundedQuantity }
			}
		}
	}
	err := json.Unmarshal(data, &quantities)
	// Decoding continues after a value of the wrong type. Decoding the real Container gives a better error for that.
	if _, wrongType := errors.AsType[*json.UnmarshalTypeError](err); wrongType {
		return nil
	}
	return err
}

// boundedQuantity refuses, without parsing it, a quantity whose digits would keep the hub busy for minutes.
type boundedQuantity struct{}

var longExponent = regexp.MustCompile(`[eE][-+]?[0-9]{3}`)

func (*boundedQuantity) UnmarshalJSON(data []byte) error {
	if len(data) > 64 || longExponent.Match(data) {
		return errors.New("a quantity is out of range")
	}
	return nil
}

// rootCause removes the wrapping errors that mention the YAML library's conversion to JSON.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
