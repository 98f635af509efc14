package main

import (
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// escape keeps a Go comment from being read as Markdown or HTML.
var escape = strings.NewReplacer("<", "&lt;", "|", `\|`, "*", `\*`, "[", `\[`).Replace

func cell(text string) string { return escape(strings.Join(strings.Fields(text), " ")) }

// meaning returns a field's comment, followed by its default and constraints.
func meaning(field apiextensionsv1.JSONSchemaProps, limitsOfType []string, required bool) string {
	var parts []string
	if required {
		parts = append(parts, "**Required.**")
	}
	if field.Description != "" {
		parts = append(parts, cell(field.Description))
	}
	// Most comments give the default themselves, because kubectl explain shows none.
	if field.Default != nil && !strings.Contains(cell(field.Description), "Defaults to") {
		parts = append(parts, fmt.Sprintf("Default: %s.", literal(*field.Default)))
	}
	parts = append(append(parts, limitsOfType...), limits(field)...)
	for _, rule := range ruleMessages(field) {
		parts = append(parts, fmt.Sprintf("Checked: %s.", rule))
	}
	return strings.Join(parts, " ")
}

// limits omits patterns: the comments say in words what they allow.
func limits(schema apiextensionsv1.JSONSchemaProps) []string {
	var found []string
	if len(schema.Enum) > 0 {
		values := make([]string, len(schema.Enum))
		for i, value := range schema.Enum {
			values[i] = literal(value)
		}
		found = append(found, "One of "+strings.Join(values, ", ")+".")
	}
	switch low, high := schema.Minimum, schema.Maximum; {
	case low != nil && high != nil:
		found = append(found, fmt.Sprintf("From %.0f to %.0f.", *low, *high))
	case low != nil:
		found = append(found, fmt.Sprintf("At least %.0f.", *low))
	case high != nil:
		found = append(found, fmt.Sprintf("At most %.0f.", *high))
	}
	most := func(limit *int64, unit string) {
		if limit != nil {
			found = append(found, fmt.Sprintf("Up to %d %s.", *limit, unit))
		}
	}
	most(schema.MaxLength, "characters")
	most(schema.MaxItems, "items")
	most(schema.MaxProperties, "keys")
	return found
}

func literal(value apiextensionsv1.JSON) string {
	text := string(value.Raw)
	if bare := strings.Trim(text, `"`); bare != "" {
		text = bare
	}
	return "`" + text + "`"
}

func ruleMessages(schema apiextensionsv1.JSONSchemaProps) []string {
	var messages []string
	for _, rule := range schema.XValidations {
		if rule.Message != "" {
			messages = append(messages, cell(rule.Message))
		}
	}
	return messages
}
