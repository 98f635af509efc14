package kinds

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"

	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/kinds/lenient"
)

// Admit does for patched fields what the API server did for the spec: it returns them with the CRD's
// defaults, or an error that names a field which the schema refuses. CEL rules are left to each kind's
// Render, because an interpreter for them would be the largest part of the hub.
func (k Kind) Admit(fields Fields) (Fields, error) {
	all, err := schemas()
	if err != nil {
		return nil, err
	}
	schema := all[k.Name]
	if schema == nil {
		return nil, fmt.Errorf("deploy/hub has no CRD for %s", k.Name)
	}
	s := lenient.Decoder{Strict: true}
	admitted := s.Object(fields, k.fieldsType, specPath)
	if err := s.Err(); err != nil {
		return nil, err
	}
	fillDefaults(admitted, schema)
	if faults := validate.NewSchemaValidator(schema, nil, "spec", strfmt.Default).Validate(admitted).Errors; len(faults) > 0 {
		first := slices.MinFunc(faults, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
		return nil, errors.New(strings.Replace(first.Error(), " in body", "", 1))
	}
	return admitted, nil
}

func fillDefaults(v any, schema *spec.Schema) {
	switch v := v.(type) {
	case map[string]any:
		for name, property := range schema.Properties {
			if v[name] == nil && property.Default != nil {
				v[name] = runtime.DeepCopyJSONValue(property.Default)
			}
			if v[name] != nil {
				fillDefaults(v[name], new(property))
			}
		}
	case []any:
		for _, item := range v {
			if schema.Items != nil {
				fillDefaults(item, schema.Items.Schema)
			}
		}
	}
}

// schemas holds the schema of each kind's own fields. Only a hub that meets an override pays for them.
var schemas = sync.OnceValues(func() (map[string]*spec.Schema, error) {
	objects, err := deploy.Hub.Objects()
	if err != nil {
		return nil, err
	}
	all := map[string]*spec.Schema{}
	for _, o := range objects {
		name, _, _ := unstructured.NestedString(o.Object, "spec", "names", "kind")
		if kind, ok := Named(name); ok {
			if all[name], err = kind.ownSchema(o); err != nil {
				return nil, fmt.Errorf("reading the CRD of %s: %w", name, err)
			}
		}
	}
	return all, nil
})

func (k Kind) ownSchema(crd *unstructured.Unstructured) (*spec.Schema, error) {
	var parsed struct {
		Spec struct {
			Versions [1]struct {
				Schema struct{ OpenAPIV3Schema spec.Schema }
			}
		}
	}
	data, err := crd.MarshalJSON()
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &parsed); err != nil {
		return nil, err
	}
	schema := parsed.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]
	for name := range schema.Properties {
		if !k.Owns(name) {
			delete(schema.Properties, name)
		}
	}
	schema.Required = slices.DeleteFunc(schema.Required, func(name string) bool { return !k.Owns(name) })
	return &schema, nil
}
