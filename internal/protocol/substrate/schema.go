package substrate

import (
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These are the limits of WorkerPoolAPI.Fields.
const (
	maxFields      = 256
	maxFieldLength = 128
)

// property is as much of an OpenAPI schema as names its fields.
type property struct {
	Kinds      []metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
	Properties map[string]property       `json:"properties"`
	Items      *property                 `json:"items"`
}

// FieldsIn lists the fields of WorkerPool's spec, two levels deep, from the OpenAPI v3 document of one
// version of ate.dev. It lists none if the document names none, or more than a report can hold.
func FieldsIn(document []byte) ([]string, error) {
	var parsed struct {
		Components struct {
			Schemas map[string]property `json:"schemas"`
		} `json:"components"`
	}
	if err := json.Unmarshal(document, &parsed); err != nil {
		return nil, fmt.Errorf("reading an OpenAPI document: %w", err)
	}
	var fields []string
	for _, schema := range parsed.Components.Schemas {
		if !slices.ContainsFunc(schema.Kinds, func(k metav1.GroupVersionKind) bool { return k.Group == WorkerPool.Group && k.Kind == WorkerPool.Kind }) {
			continue
		}
		for name, field := range schema.Properties["spec"].Properties {
			fields = append(fields, name)
			if field.Items != nil {
				field = *field.Items
			}
			for inner := range field.Properties {
				fields = append(fields, name+"."+inner)
			}
		}
	}
	slices.Sort(fields)
	fields = slices.DeleteFunc(slices.Compact(fields), func(f string) bool { return len(f) > maxFieldLength })
	if len(fields) > maxFields {
		return nil, nil
	}
	return fields, nil
}
