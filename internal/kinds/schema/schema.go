// Package schema validates objects against Flotilla's CRDs with the API server's own libraries. It serves
// what never passes through an API server: a spec after its overrides, and files that the plugin reads.
// It also decodes JSON values into Go types, with errors that name the field.
package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/flotilla-fleet/flotilla/deploy"
)

// Schema is the schema of a whole object, or of some fields of its spec. Goroutines may share it.
type Schema struct {
	// root is the path of the value that the schema describes: nil for a whole object.
	root       *field.Path
	structural *structuralschema.Structural
	openAPI    validation.SchemaValidator
	// rules compiles the CEL rules on first use. It returns nil if there are none.
	rules func() *cel.Validator
}

// crd is one of the hub's CRDs.
type crd struct {
	// openAPI stays JSON until it is needed, because the decoded form is many times larger.
	openAPI []byte
	object  func() (*Schema, error)
}

var crds = sync.OnceValues(func() (map[string]*crd, error) {
	objects, err := deploy.Hub.Objects()
	if err != nil {
		return nil, err
	}
	byKind := map[string]*crd{}
	for _, o := range objects {
		if o.GetKind() != "CustomResourceDefinition" {
			continue
		}
		kind, _, _ := unstructured.NestedString(o.Object, "spec", "names", "kind")
		c := &crd{}
		if c.openAPI, err = openAPIOf(o); err != nil {
			return nil, err
		}
		c.object = sync.OnceValues(c.compileObject)
		byKind[kind] = c
	}
	return byKind, nil
})

func openAPIOf(definition *unstructured.Unstructured) ([]byte, error) {
	versions, _, _ := unstructured.NestedSlice(definition.Object, "spec", "versions")
	if len(versions) != 1 {
		return nil, fmt.Errorf("CRD %s has %d versions, and only one is supported", definition.GetName(), len(versions))
	}
	version, _ := versions[0].(map[string]any)
	openAPI, _, _ := unstructured.NestedFieldNoCopy(version, "schema", "openAPIV3Schema")
	return json.Marshal(openAPI)
}

func crdOf(kind string) (*crd, error) {
	byKind, err := crds()
	if err == nil && byKind[kind] == nil {
		err = fmt.Errorf("deploy/hub has no CRD for %s", kind)
	}
	return byKind[kind], err
}

// Kinds lists the kinds of the hub's CRDs, sorted.
func Kinds() ([]string, error) {
	byKind, err := crds()
	return slices.Sorted(maps.Keys(byKind)), err
}

// For returns the schema of a whole object of one of Kinds. It compiles each kind's schema once.
func For(kind string) (*Schema, error) {
	c, err := crdOf(kind)
	if err != nil {
		return nil, err
	}
	return c.object()
}

// ForSpecFields returns the schema of a resource's spec, narrowed to the fields that keep selects. It reads only
// that CRD, since parsing them all takes more memory than a small hub's caches. The caller should retain the result.
func ForSpecFields(resource string, keep func(name string) bool) (*Schema, error) {
	definitions, err := deploy.Hub.ObjectsIn("crds/flotilla.dev_" + resource + ".yaml")
	if err != nil {
		return nil, err
	}
	openAPI, err := openAPIOf(definitions[0])
	if err != nil {
		return nil, err
	}
	var object apiextensionsv1.JSONSchemaProps
	if err := json.Unmarshal(openAPI, &object); err != nil {
		return nil, err
	}
	spec := object.Properties["spec"]
	maps.DeleteFunc(spec.Properties, func(name string, _ apiextensionsv1.JSONSchemaProps) bool { return !keep(name) })
	spec.Required = slices.DeleteFunc(spec.Required, func(name string) bool { return !keep(name) })
	// A rule that reads a removed field would not compile.
	spec.XValidations = slices.DeleteFunc(spec.XValidations, func(r apiextensionsv1.ValidationRule) bool {
		return slices.ContainsFunc(fieldInRule.FindAllStringSubmatch(r.Rule, -1), func(match []string) bool { return !keep(match[1]) })
	})
	return compile(&spec, field.NewPath("spec"))
}

var fieldInRule = regexp.MustCompile(`\b(?:self|oldSelf)\.(\w+)`)

func (c *crd) compileObject() (*Schema, error) {
	var object apiextensionsv1.JSONSchemaProps
	if err := json.Unmarshal(c.openAPI, &object); err != nil {
		return nil, err
	}
	object.Properties["metadata"], object.Required = metadataSchema(), append(object.Required, "metadata")
	return compile(&object, nil)
}

// metadataSchema describes ObjectMeta, which a CRD leaves to the API server. Only the fields that users write have types.
func metadataSchema() apiextensionsv1.JSONSchemaProps {
	properties := map[string]apiextensionsv1.JSONSchemaProps{}
	for name := range JSONFields(reflect.TypeFor[metav1.ObjectMeta]()) {
		properties[name] = apiextensionsv1.JSONSchemaProps{XPreserveUnknownFields: new(true)}
	}
	str := apiextensionsv1.JSONSchemaProps{Type: "string"}
	strMap := apiextensionsv1.JSONSchemaProps{Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: &str}}
	maps.Copy(properties, map[string]apiextensionsv1.JSONSchemaProps{
		"name": str, "generateName": str, "namespace": str, "labels": strMap, "annotations": strMap,
	})
	return apiextensionsv1.JSONSchemaProps{Type: "object", Required: []string{"name"}, Properties: properties}
}

func compile(versioned *apiextensionsv1.JSONSchemaProps, root *field.Path) (*Schema, error) {
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(versioned, &props, nil); err != nil {
		return nil, err
	}
	structural, err := structuralschema.NewStructural(&props)
	if err != nil {
		return nil, err
	}
	openAPI, _, err := validation.NewSchemaValidator(&props)
	if err != nil {
		return nil, err
	}
	rules := sync.OnceValue(func() *cel.Validator { return cel.NewValidator(structural, root == nil, celconfig.PerCallLimit) })
	return &Schema{root: root, structural: structural, openAPI: openAPI, rules: rules}, nil
}

// Field describes one field of a schema.
type Field struct {
	// Type is OpenAPI's name for the type, such as "array". It is empty if several types are allowed.
	Type string
	// Children are the sorted names of the fields inside an object.
	Children []string
	// Max is the maximum of a number, or the maxItems of a list. It is 0 if there is none.
	Max int64
}

// Lookup follows the Field of a validation error, and returns the deepest field that the schema knows.
// For an unknown field, that is its parent, and unknown is the rest of the path.
func (s *Schema) Lookup(path string) (known Field, unknown string) {
	node := s.structural
	if s.root != nil {
		path = strings.TrimPrefix(strings.TrimPrefix(path, s.root.String()), ".")
	}
	for path != "" {
		next, rest := descend(node, path)
		if next == nil {
			break
		}
		node, path = next, strings.TrimPrefix(rest, ".")
	}
	known = Field{Type: node.Type, Children: slices.Sorted(maps.Keys(node.Properties))}
	if limits := node.ValueValidation; limits != nil && limits.Maximum != nil {
		known.Max = int64(*limits.Maximum)
	} else if limits != nil && limits.MaxItems != nil {
		known.Max = *limits.MaxItems
	}
	return known, path
}

// descend follows the first step of path. It returns nil if node has no such child.
func descend(node *structuralschema.Structural, path string) (child *structuralschema.Structural, rest string) {
	if node.Items != nil {
		_, rest, _ = strings.Cut(path, "]")
		return node.Items, rest
	}
	if node.AdditionalProperties != nil {
		// A map's key may contain dots, so it takes the whole path.
		return node.AdditionalProperties.Structural, ""
	}
	end := strings.IndexAny(path+".", ".[")
	property, ok := node.Properties[path[:end]]
	// In "image.tag", the dot is part of an unknown key: a scalar has nothing inside.
	if !ok || end < len(path) && property.Type != "object" && property.Type != "array" {
		return nil, path
	}
	return &property, path[end:]
}
