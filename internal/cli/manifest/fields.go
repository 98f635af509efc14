package manifest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// maxFaults is how many of one object's faults are worth reading.
const maxFaults = 10

type props = apiextensionsv1.JSONSchemaProps

var schemas = sync.OnceValues(func() (map[string]*props, error) {
	objects, err := deploy.Hub.Objects()
	if err != nil {
		return nil, err
	}
	// A CRD leaves the metadata to the API server.
	word := props{Type: "string"}
	words := props{Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Schema: &word}}
	metadata := props{Type: "object", Required: []string{"name"}, Properties: map[string]props{
		"name": word, "generateName": word, "namespace": word, "labels": words, "annotations": words,
	}}
	all := map[string]*props{}
	for _, object := range objects {
		if object.GetKind() != "CustomResourceDefinition" {
			continue
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd); err != nil {
			return nil, err
		}
		root := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		root.Properties["metadata"], root.Required = metadata, append(root.Required, "metadata")
		all[crd.Spec.Names.Kind] = root
	}
	return all, nil
})

// Check finds the unknown, mistyped and missing fields of one of Flotilla's objects, after Clean.
// Values are left to the API server.
func (d *Document) Check() error {
	all, err := schemas()
	if err != nil {
		return err
	}
	root := all[d.Object.GetKind()]
	switch {
	case d.Object.GetAPIVersion() != v1alpha1.GroupVersion.String():
		return d.Errorf("apiVersion", "unknown apiVersion; use %s", v1alpha1.GroupVersion)
	case root == nil:
		return d.Errorf("kind", "Flotilla has no such kind%s", suggest(d.Object.GetKind(), all))
	}
	var faults []*Error
	check(d.Object.Object, root, nil, func(path *field.Path, cause string) {
		faults = append(faults, d.Errorf(path.String(), "%s", cause))
	})
	slices.SortStableFunc(faults, func(a, b *Error) int { return a.Line - b.Line })
	var errs []error
	for _, fault := range faults[:min(len(faults), maxFaults)] {
		errs = append(errs, fault)
	}
	return errors.Join(errs...)
}

var typeNames = map[string]string{
	"object": "a map", "array": "a list", "string": "text", "boolean": "true or false", "integer": "a whole number", "number": "a number",
}

func typeOf(value any) string {
	switch value.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case bool:
		return "boolean"
	case int64:
		return "integer"
	default:
		return "number"
	}
}

func check(value any, s *props, path *field.Path, found func(*field.Path, string)) {
	if is := typeOf(value); value != nil && s.Type != "" && is != s.Type && (is != "integer" || s.Type != "number") {
		hint := ""
		if s.Type == "string" && is != "object" && is != "array" {
			hint = "; put it in quotes"
		}
		found(path, fmt.Sprintf("%s must be %s, not %s%s", path, typeNames[s.Type], typeNames[is], hint))
		return
	}
	switch value := value.(type) {
	case []any:
		for i := 0; i < len(value) && s.Items != nil; i++ {
			check(value[i], s.Items.Schema, path.Index(i), found)
		}
	case map[string]any:
		checkFields(value, s, path, found)
	}
}

func checkFields(fields map[string]any, s *props, path *field.Path, found func(*field.Path, string)) {
	misspelt := false
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		child := path.Child(text.Line(name, maxKey))
		switch property, known := s.Properties[name]; {
		case known:
			check(fields[name], &property, child, found)
		case s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil:
			check(fields[name], s.AdditionalProperties.Schema, child, found)
		case s.XPreserveUnknownFields == nil && len(s.Properties) > 0:
			misspelt = true
			found(child, fmt.Sprintf("unknown field %s%s", child, suggest(name, s.Properties)))
		}
	}
	for _, name := range s.Required {
		if (fields[name] == nil || name == "name" && fields[name] == "") && s.Properties[name].Default == nil && !misspelt {
			found(path.Child(name), path.Child(name).String()+" is missing")
		}
	}
}

// suggest ends a sentence with the known name that is nearest, if any is near.
func suggest[V any](name string, known map[string]V) string {
	best, least := "", maxTypos+1
	for _, candidate := range slices.Sorted(maps.Keys(known)) {
		if d := typos(name, candidate); d < least {
			best, least = candidate, d
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}
