package compat

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"
)

type schema = apiextensionsv1.JSONSchemaProps

// field prints as "Runner v1alpha1 .spec.env[*].name".
type field struct{ version, path string }

func (p field) String() string { return p.version + " " + cmp.Or(p.path, ".") }

func (p field) child(suffix string) field { return field{p.version, p.path + suffix} }

func (f *findings) compareSchemas(at field, before, after schema) {
	where := at.String()
	if before.Type != after.Type {
		f.changed(where, "type", before.Type, after.Type)
		return
	}
	f.compareMeaning(where, before, after)
	f.compareConstraints(where, before, after)
	f.compareRules(where, before, after)
	f.compareProperties(at, before, after)
	if before.Items != nil && after.Items != nil {
		f.compareSchemas(at.child("[*]"), *before.Items.Schema, *after.Items.Schema)
	}
	if old, now := mapValues(before), mapValues(after); old != nil && now != nil {
		f.compareSchemas(at.child(".*"), *old, *now)
	} else if old != nil {
		f.addf(where, "no longer a map")
	}
}

func mapValues(s schema) *schema {
	if s.AdditionalProperties == nil {
		return nil
	}
	return s.AdditionalProperties.Schema
}

// compareMeaning covers how a value is decoded, defaulted, pruned and merged. No change there is safe.
func (f *findings) compareMeaning(where string, before, after schema) {
	f.changed(where, "format", before.Format, after.Format)
	f.changed(where, "default", asJSON(before.Default), asJSON(after.Default))
	f.changed(where, "nullable", asJSON(before.Nullable), asJSON(after.Nullable))
	f.changed(where, "list type", ptr.Deref(before.XListType, "atomic"), ptr.Deref(after.XListType, "atomic"))
	f.changed(where, "list map keys", strings.Join(before.XListMapKeys, ","), strings.Join(after.XListMapKeys, ","))
	f.changed(where, "map type", ptr.Deref(before.XMapType, "granular"), ptr.Deref(after.XMapType, "granular"))
	f.changed(where, "int-or-string", asJSON(before.XIntOrString), asJSON(after.XIntOrString))
	f.changed(where, "embedded resource", asJSON(before.XEmbeddedResource), asJSON(after.XEmbeddedResource))
	if keepsUnknownFields(before) && !keepsUnknownFields(after) {
		f.addf(where, "unknown fields are now pruned")
	}
}

func keepsUnknownFields(s schema) bool { return ptr.Deref(s.XPreserveUnknownFields, false) }

// compareConstraints lets a constraint loosen or go.
func (f *findings) compareConstraints(where string, before, after schema) {
	for _, c := range []struct {
		name          string
		tighter       bool
		before, after any
	}{
		{"minimum", raised(before.Minimum, after.Minimum), before.Minimum, after.Minimum},
		{"maximum", lowered(before.Maximum, after.Maximum), before.Maximum, after.Maximum},
		{"exclusiveMinimum", after.ExclusiveMinimum, before.ExclusiveMinimum, after.ExclusiveMinimum},
		{"exclusiveMaximum", after.ExclusiveMaximum, before.ExclusiveMaximum, after.ExclusiveMaximum},
		{"minLength", raised(before.MinLength, after.MinLength), before.MinLength, after.MinLength},
		{"maxLength", lowered(before.MaxLength, after.MaxLength), before.MaxLength, after.MaxLength},
		{"minItems", raised(before.MinItems, after.MinItems), before.MinItems, after.MinItems},
		{"maxItems", lowered(before.MaxItems, after.MaxItems), before.MaxItems, after.MaxItems},
		{"minProperties", raised(before.MinProperties, after.MinProperties), before.MinProperties, after.MinProperties},
		{"maxProperties", lowered(before.MaxProperties, after.MaxProperties), before.MaxProperties, after.MaxProperties},
		// Whether one of these is looser than another takes a person to tell.
		{"pattern", after.Pattern != "", before.Pattern, after.Pattern},
		{"multipleOf", after.MultipleOf != nil, before.MultipleOf, after.MultipleOf},
		{"allOf", after.AllOf != nil, before.AllOf, after.AllOf},
		{"anyOf", after.AnyOf != nil, before.AnyOf, after.AnyOf},
		{"oneOf", after.OneOf != nil, before.OneOf, after.OneOf},
		{"not", after.Not != nil, before.Not, after.Not},
	} {
		if c.tighter {
			f.changed(where, c.name, asJSON(c.before), asJSON(c.after))
		}
	}
	switch value := func(v apiextensionsv1.JSON) string { return string(v.Raw) }; {
	case after.Enum == nil:
	case before.Enum == nil:
		f.addf(where, "now limited to %s", asJSON(after.Enum))
	default:
		f.removed(where, "enum value", each(before.Enum, value), each(after.Enum, value))
	}
}

func raised[T cmp.Ordered](before, after *T) bool {
	return after != nil && (before == nil || *after > *before)
}

func lowered[T cmp.Ordered](before, after *T) bool {
	return after != nil && (before == nil || *after < *before)
}

// guardedRule matches a rule that holds wherever a field is absent. Only "?:" binds more loosely than "||".
var guardedRule = regexp.MustCompile(`^!has\(self\.(\w+)\) \|\| [^?]*$`)

// compareRules refuses a new rule, unless it applies only to objects that set a new field.
func (f *findings) compareRules(where string, before, after schema) {
	text := func(r apiextensionsv1.ValidationRule) string {
		if ptr.Deref(r.OptionalOldSelf, false) {
			return r.Rule + " (with optionalOldSelf)"
		}
		return r.Rule
	}
	added := missing(sortedKeys(after.Properties), sortedKeys(before.Properties))
	for _, rule := range missing(each(after.XValidations, text), each(before.XValidations, text)) {
		if guard := guardedRule.FindStringSubmatch(rule); guard == nil || !slices.Contains(added, guard[1]) {
			f.addf(where, "new rule %s", rule)
		}
	}
}

func (f *findings) compareProperties(at field, before, after schema) {
	for _, name := range sortedKeys(before.Properties) {
		child := at.child("." + name)
		now, ok := after.Properties[name]
		if !ok {
			f.addf(child.String(), "removed")
			continue
		}
		// A client may rely on reading a required field.
		if slices.Contains(before.Required, name) && !slices.Contains(after.Required, name) {
			f.addf(child.String(), "no longer required")
		}
		f.compareSchemas(child, before.Properties[name], now)
	}
	for _, name := range missing(after.Required, before.Required) {
		f.addf(at.child("."+name).String(), "now required")
	}
	for _, name := range missing(sortedKeys(after.Properties), sortedKeys(before.Properties)) {
		where := at.child("." + name).String()
		// Stored objects would gain the field, and with it a new revision ID.
		if after.Properties[name].Default != nil {
			f.addf(where, "new field with a default")
		}
		if keepsUnknownFields(before) {
			f.addf(where, "new field where any value was allowed")
		}
	}
}

// asJSON is "" for an absent value.
func asJSON(value any) string {
	// Each value is part of a decoded CRD, so it encodes.
	data, _ := json.Marshal(value)
	if text := string(data); text != "null" && text != `""` {
		return text
	}
	return ""
}
