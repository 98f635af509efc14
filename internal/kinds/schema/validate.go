package schema

import (
	"context"
	"maps"
	"slices"
	"strings"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const (
	// costBudget limits all the CEL rules of one validation. It is a tenth of the API server's budget,
	// because one workload with many overrides is validated many times.
	costBudget = celconfig.RuntimeCELCostBudget / 10

	unknownField = "unknown field"

	// Users choose keys and values, and errors end up in a status, so both are cut to these lengths.
	maxPathLength, maxValueLength, maxDetailLength = 512, 64, 512
)

// Validate returns the errors for which an API server would refuse to create object with strict field
// validation, except for the syntax of its metadata. It does not change object. The errors are sorted by path.
//
// IsUnknownField recognizes an unknown field. A missing field has the type field.ErrorTypeRequired and no
// Detail, and a value of the wrong type has field.ErrorTypeTypeInvalid. A null field counts as absent.
// The Field of an error about the whole object is empty.
func (s *Schema) Validate(object map[string]any) field.ErrorList {
	object = runtime.DeepCopyJSON(object)
	if name, ok, _ := unstructured.NestedString(object, "metadata", "name"); ok && name == "" {
		unstructured.RemoveNestedField(object, "metadata", "name")
	}
	var errs field.ErrorList
	for _, path := range pruning.PruneWithOptions(object, s.structural, false, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}) {
		errs = append(errs, field.Forbidden(s.root.Child(path), unknownField))
	}
	s.Default(object)
	invalid := s.ValidateOpenAPI(object)
	// The rules assume that types are right and that required fields are present.
	if len(invalid) == 0 {
		invalid = s.ValidateRules(object)
	}
	return normalize(append(errs, invalid...))
}

// IsUnknownField reports whether err is about a field that the schema lacks.
func IsUnknownField(err *field.Error) bool {
	return err.Type == field.ErrorTypeForbidden && err.Detail == unknownField
}

// Default removes the null fields of object and fills in the schema's defaults, in place.
func (s *Schema) Default(object map[string]any) {
	defaulting.PruneNonNullableNullsWithoutDefaults(object, s.structural)
	defaulting.Default(object, s.structural)
}

// ValidateOpenAPI checks the types, required fields, enums, patterns and bounds of a defaulted object.
func (s *Schema) ValidateOpenAPI(object map[string]any) field.ErrorList {
	errs := validation.ValidateCustomResource(s.root, object, s.openAPI)
	// For some values the library adds a second error, with no path.
	if located := slices.DeleteFunc(slices.Clone(errs), func(e *field.Error) bool { return e.Field == s.root.String() }); len(located) > 0 {
		errs = located
	}
	for _, err := range errs {
		// The library repeats the path, as in "port in body should be...".
		if _, cause, ok := strings.Cut(err.Detail, " in body "); ok {
			err.Detail = cause
		}
	}
	return normalize(errs)
}

// ValidateRules checks the CEL rules of a defaulted object, and that its list keys are unique.
// It skips the rules that compare an object with its previous version.
func (s *Schema) ValidateRules(object map[string]any) field.ErrorList {
	errs := listtype.ValidateListSetsAndMaps(s.root, s.structural, object)
	if rules := s.rules(); rules != nil {
		// The cost budget bounds the work. A deadline would make the result depend on the machine's load.
		broken, _ := rules.Validate(context.Background(), s.root, s.structural, object, nil, costBudget)
		errs = append(errs, broken...)
	}
	return normalize(errs)
}

// normalize shortens the errors and sorts them, so that the same input always gives the same message.
// An error in a field comes before an error in its parent, which is less specific.
func normalize(errs field.ErrorList) field.ErrorList {
	for _, err := range errs {
		if err.Field == (*field.Path)(nil).String() {
			err.Field = ""
		}
		err.Field, err.Detail = text.Line(err.Field, maxPathLength), text.Line(err.Detail, maxDetailLength)
		err.BadValue = shorten(err.BadValue)
	}
	slices.SortStableFunc(errs, func(a, b *field.Error) int {
		if a.Field == b.Field {
			return strings.Compare(a.Error(), b.Error())
		}
		return strings.Compare(a.Field+"\xff", b.Field+"\xff")
	})
	return errs
}

// shorten returns a value that is fit to print in an error.
func shorten(value any) any {
	switch value := value.(type) {
	case string:
		return text.Line(value, maxValueLength)
	case map[string]any:
		// The key of a duplicate list item, such as {name: a}.
		if keys := slices.Collect(maps.Values(value)); len(keys) == 1 {
			return shorten(keys[0])
		}
		return field.OmitValueType{}
	case []any:
		return field.OmitValueType{}
	default:
		return value
	}
}
