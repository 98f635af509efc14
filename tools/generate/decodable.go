package main

import (
	"cmp"
	"math"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-tools/pkg/crd"
)

const (
	toSeconds = `^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`
	zone      = `(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`
)

// timePatterns narrow the format date-time to what each Go type parses. The API server accepts more,
// and one stored object that doesn't decode stalls every typed informer of its kind.
var timePatterns = map[string]string{
	"Time":      toSeconds + `(\.\d{1,9})?` + zone,
	"MicroTime": toSeconds + `\.\d{6}` + zone,
}

// exactIntegers narrows each integer to what Go decodes. The API server ignores the range of an
// int32, and accepts 1.0000000001 as an integer except in a CEL rule.
type exactIntegers struct{}

func (v exactIntegers) Visit(schema *apiextensionsv1.JSONSchemaProps) crd.SchemaVisitor {
	if schema != nil && schema.XIntOrString {
		// Its alternatives may hold no rule, so each such field has a rule of its own.
		return nil
	}
	if schema == nil || schema.Type != "integer" {
		return v
	}
	if schema.Format == "int32" {
		schema.Minimum = cmp.Or(schema.Minimum, new(float64(math.MinInt32)))
		schema.Maximum = cmp.Or(schema.Maximum, new(float64(math.MaxInt32)))
	}
	schema.XValidations = append(schema.XValidations, apiextensionsv1.ValidationRule{Rule: "type(self) == int", Message: "must be a whole number"})
	return v
}
