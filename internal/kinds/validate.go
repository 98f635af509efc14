package kinds

import (
	"github.com/flotilla-fleet/flotilla/internal/kinds/schema"
)

// Admit does for patched fields what the API server did for the spec. It returns a copy with the
// CRD's defaults, or an error that names the invalid field.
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
	if errs := s.ValidateOpenAPI(admitted); len(errs) > 0 {
		return nil, errs[0]
	}
	return admitted, nil
}
