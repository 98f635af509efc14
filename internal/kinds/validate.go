package kinds

import (
	"crypto/sha256"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/internal/kinds/schema"
	"github.com/flotilla-fleet/flotilla/internal/sizedcache"
)

// Admit does for patched fields what the API server did for the spec. It returns a copy with the CRD's
// defaults, or an error that names the invalid field. Render then checks the CRD's rules.
func (k Kind) Admit(fields Fields) (Fields, error) {
	s, err := k.schema()
	if err != nil {
		return nil, err
	}
	admitted, err := schema.CheckTypes(fields, k.fieldsType, specPath)
	if err != nil {
		return nil, err
	}
	s.Default(admitted)
	if err := k.validateOnce("OpenAPI", admitted, s.ValidateOpenAPI); err != nil {
		return nil, err
	}
	return admitted, nil
}

// checkRules applies the CRD's CEL rules and list types to a pointer to the kind's decoded fields.
// The rules see what the renderer sees, so an override may unset an optional field with "" or [].
func (k Kind) checkRules(decoded any) error {
	s, err := k.schema()
	if err != nil {
		return err
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(decoded)
	if err != nil {
		return err
	}
	s.Default(fields)
	return k.validateOnce("rules", fields, func(fields map[string]any) field.ErrorList {
		return slices.DeleteFunc(s.ValidateRules(fields), k.isAllowedDuplicate)
	})
}

var listIndex = regexp.MustCompile(`\[\d+]`)

func (k Kind) isAllowedDuplicate(err *field.Error) bool {
	return err.Type == field.ErrorTypeDuplicate && slices.ContainsFunc(k.duplicatesAllowedIn, func(path string) bool {
		return strings.HasPrefix(listIndex.ReplaceAllString(err.Field, "")+".", "spec."+path+".")
	})
}

// validations caches the first error, or nil, of recent validations by a hash of their input. Clusters
// that match the same overrides share an entry.
var validations = sizedcache.New[[sha256.Size]byte, error](2 << 20)

// validateOnce returns the first error that validate finds in fields. step tells the callers' results apart.
func (k Kind) validateOnce(step string, fields map[string]any, validate func(map[string]any) field.ErrorList) error {
	input, err := json.Marshal([]any{k.Name, step, fields})
	if err != nil {
		return err
	}
	key := sha256.Sum256(input)
	first, cached := validations.Get(key)
	if !cached {
		size := 0
		if errs := validate(fields); len(errs) > 0 {
			first, size = errs[0], len(errs[0].Error())
		}
		validations.Add(key, first, size)
	}
	return first
}
