package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/schema"
)

// maxErrors is how many of one object's errors are worth reading.
const maxErrors = 10

// typeNames are OpenAPI's types in plain words.
var typeNames = map[string]string{
	"object": "a map", "array": "a list", "string": "text", "boolean": "true or false", "integer": "a whole number", "number": "a number", "null": "null",
}

// Check finds the unknown, mistyped and missing fields of one of Flotilla's objects. Call Clean first.
// It leaves values to the API server, whose CRDs may be of another release than the plugin's.
func (d *Document) Check() error {
	if d.Object.GetAPIVersion() != v1alpha1.GroupVersion.String() {
		return d.Errorf("apiVersion", "unknown apiVersion; use %s", v1alpha1.GroupVersion)
	}
	kinds, err := schema.Kinds()
	if err != nil {
		return err
	}
	if !slices.Contains(kinds, d.Object.GetKind()) {
		return d.Errorf("kind", "Flotilla has no such kind%s", suggest(d.Object.GetKind(), kinds))
	}
	crd, err := schema.For(d.Object.GetKind())
	if err != nil {
		return err
	}

	var found []*Error
	invalid := crd.Validate(d.Object.Object)
	for _, err := range invalid {
		if cause := explainField(crd, err, invalid); cause != "" {
			found = append(found, d.Errorf(err.Field, "%s", cause))
		}
	}
	slices.SortStableFunc(found, func(a, b *Error) int { return a.Line - b.Line })
	var errs []error
	for _, err := range found[:min(len(found), maxErrors)] {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// explainField rewords err, which is one of all. It returns "" for an error that Check doesn't report.
func explainField(crd *schema.Schema, err *field.Error, all field.ErrorList) string {
	known, unknown := crd.Lookup(err.Field)
	switch {
	case schema.IsUnknownField(err):
		return "unknown field " + err.Field + suggest(unknown, known.Children)
	case err.Type == field.ErrorTypeRequired && err.Detail == "":
		// An unknown field beside a missing one is probably the same field, misspelt.
		parent := err.Field[:strings.LastIndex(err.Field, ".")+1]
		if slices.ContainsFunc(all, func(other *field.Error) bool {
			if !schema.IsUnknownField(other) {
				return false
			}
			_, name := crd.Lookup(other.Field)
			return other.Field == parent+name
		}) {
			return ""
		}
		return err.Field + " is missing"
	case err.Type == field.ErrorTypeTypeInvalid && known.Type != "":
		return explainType(err, known.Type)
	default:
		return ""
	}
}

func explainType(err *field.Error, want string) string {
	// BadValue is the name of the given type. If the schema has a format, the name may be Go's, or empty.
	given := strings.NewReplacer("float64", "number", "int64", "integer").Replace(fmt.Sprint(err.BadValue))
	cause := err.Field + " must be " + typeNames[want]
	switch {
	case want == "string" && !strings.Contains(err.Detail, "type string"):
		// The value is text, in the wrong format.
		return ""
	case typeNames[given] == "":
		return cause
	case want == "string" && given != "object" && given != "array":
		return cause + ", not " + typeNames[given] + "; put it in quotes"
	default:
		return cause + ", not " + typeNames[given]
	}
}

// suggest ends a sentence with the known name that is nearest, if any is near.
func suggest(name string, known []string) string {
	best, least := "", maxTypos+1
	for _, candidate := range known {
		if n := typos(name, candidate); n < least {
			best, least = candidate, n
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}
