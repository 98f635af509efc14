package compat

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

func parseCRD(t *testing.T, text string) CRDs {
	t.Helper()
	var spec apiextensionsv1.CustomResourceDefinitionSpec
	must(t, yaml.UnmarshalStrict([]byte(text), &spec))
	return CRDs{spec.Names.Plural: spec}
}

func TestCompareCRDs(t *testing.T) {
	const crd = `
scope: Namespaced
names: {plural: boats, singular: boat, kind: Boat, listKind: BoatList, shortNames: [bt], categories: [fleet]}
versions:
  - name: v1
    served: true
    subresources: {status: {}, scale: {specReplicasPath: .spec.crew, statusReplicasPath: .status.crew}}
    additionalPrinterColumns: [{name: Crew, type: integer, jsonPath: .spec.crew}]
    selectableFields: [{jsonPath: .spec.port}]
    schema: {openAPIV3Schema: {type: object}}
`
	const scale = `{"specReplicasPath":".spec.crew","statusReplicasPath":".status.crew"}`
	for _, c := range []struct{ name, from, to, want string }{
		{"a new short name", "[bt]", "[bt, b]", ""},
		{"a new version", "versions:", "versions:\n  - {name: v2, served: true}", ""},
		{"a new column", "Columns: [", "Columns: [{name: Age, type: date, jsonPath: .age}, ", ""},

		{"kind removed", "boats", "ships", "Boat: removed"},
		{"kind renamed", "kind: Boat,", "kind: Ship,", "Boat: kind changed from Boat to Ship"},
		{"list kind", "BoatList", "Boats", "Boat: list kind changed from BoatList to Boats"},
		{"singular", "boat,", "ship,", "Boat: singular name changed from boat to ship"},
		{"scope", "Namespaced", "Cluster", "Boat: scope changed from Namespaced to Cluster"},
		{"short name", "[bt]", "[b]", "Boat: short name bt removed"},
		{"category", "[fleet]", "[]", "Boat: category fleet removed"},
		{"version removed", "name: v1", "name: v2", "Boat v1: removed"},
		{"version not served", "served: true", "served: false", "Boat v1: no longer served"},
		{"status", "status: {}, ", "", "Boat v1: status subresource changed from {} to none"},
		{"scale removed", ", scale: {specReplicasPath: .spec.crew, statusReplicasPath: .status.crew}", "", "Boat v1: scale subresource changed from " + scale + " to none"},
		{"scale moved", ".status.crew", ".status.n", "Boat v1: scale subresource changed from " + scale + " to " + strings.Replace(scale, "status.crew", "status.n", 1)},
		{"column", "name: Crew", "name: Hands", "Boat v1: printer column Crew removed"},
		{"selectable field", ".spec.port", ".spec.home", "Boat v1: selectable field .spec.port removed"},
		{"schema", "type: object", "type: object, required: [spec]", "Boat v1 .spec: now required"},
	} {
		t.Run(c.name, func(t *testing.T) {
			wantChanges(t, CompareCRDs(parseCRD(t, crd), parseCRD(t, edit(t, crd, c.from, c.to))), c.want)
		})
	}
	t.Run("a new status subresource", func(t *testing.T) {
		withStatus := edit(t, crd, "type: object", "type: object, properties: {status: {}}")
		wantChanges(t, CompareCRDs(parseCRD(t, edit(t, crd, "{status: {}, ", "{")), parseCRD(t, withStatus)), "")
		wantChanges(t, CompareCRDs(parseCRD(t, edit(t, withStatus, "{status: {}, ", "{")), parseCRD(t, withStatus)),
			"Boat v1: status subresource changed from none to {}")
	})
	t.Run("a new kind", func(t *testing.T) { wantChanges(t, CompareCRDs(nil, parseCRD(t, crd)), "") })
}

func TestCompareSchemas(t *testing.T) {
	const (
		a     = "properties: {a: {type: string}}"
		ab    = "properties: {a: {type: string}, b: {type: string}}"
		keeps = "x-kubernetes-preserve-unknown-fields: true"
	)
	rule := func(text string) string { return `, x-kubernetes-validations: [{rule: "` + text + `"}]` }
	for _, c := range []struct{ name, before, after, want string }{
		{"a new optional field", a, ab, ""},
		{"a new object with its own demands", a, "properties: {a: {type: string}, b: {required: [c], properties: {c: {default: 1}}" + rule("self.c > 0") + "}}", ""},
		{"a description", "description: a", "description: b", ""},
		{"a new enum value", "enum: [A]", "enum: [B, A]", ""},
		{"an enum dropped", "enum: [A]", "", ""},
		{"wider bounds", "minimum: 1, maximum: 5, maxLength: 5, minItems: 2", "minimum: 0, maximum: 6, maxLength: 6, minItems: 1", ""},
		{"constraints dropped", "minimum: 1, exclusiveMinimum: true, maxItems: 5, pattern: a, multipleOf: 2, not: {}", "", ""},
		{"the default list and map types spelt out", "", "x-kubernetes-list-type: atomic, x-kubernetes-map-type: granular", ""},
		{"unknown fields kept", "", keeps, ""},
		{"a rule dropped", a + rule("true"), a, ""},
		{"a rule's message", a + rule("true"), a + `, x-kubernetes-validations: [{rule: "true", message: m}]`, ""},
		{"a rule for a new field", a, ab + rule("!has(self.b) || !has(self.a)"), ""},

		{"field removed", ab, a, ".b: removed"},
		{"type", a, "properties: {a: {type: integer, minimum: 1}}", ".a: type changed from string to integer"},
		{"format", "format: int64", "format: int32", ".: format changed from int64 to int32"},
		{"default changed", "default: 1", "default: 2", ".: default changed from 1 to 2"},
		{"default added", "", "default: a", `.: default changed from none to "a"`},
		{"default removed", "default: {}", "", ".: default changed from {} to none"},
		{"a new field with a default", "", "properties: {b: {default: 1}}", ".b: new field with a default"},
		{"field now required", a, a + ", required: [a]", ".a: now required"},
		{"a new required field", a, ab + ", required: [b]", ".b: now required"},
		{"field now optional", a + ", required: [a]", a, ".a: no longer required"},
		{"nullable", "nullable: true", "", ".: nullable changed from true to false"},
		{"enum value", "enum: [A, B]", "enum: [A, C]", `.: enum value "B" removed`},
		{"a new enum", "", "enum: [A]", `.: now limited to ["A"]`},
		{"minimum", "minimum: 0", "minimum: 1", ".: minimum changed from 0 to 1"},
		{"a new minimum", "", "minimum: 0", ".: minimum changed from none to 0"},
		{"maximum", "maximum: 5", "maximum: 4", ".: maximum changed from 5 to 4"},
		{"exclusive minimum", "minimum: 0", "minimum: 0, exclusiveMinimum: true", ".: exclusiveMinimum changed from false to true"},
		{"exclusive maximum", "maximum: 5", "maximum: 5, exclusiveMaximum: true", ".: exclusiveMaximum changed from false to true"},
		{"minLength", "", "minLength: 1", ".: minLength changed from none to 1"},
		{"maxLength", "", "maxLength: 63", ".: maxLength changed from none to 63"},
		{"minItems", "minItems: 1", "minItems: 2", ".: minItems changed from 1 to 2"},
		{"maxItems", "maxItems: 2", "maxItems: 1", ".: maxItems changed from 2 to 1"},
		{"minProperties", "", "minProperties: 1", ".: minProperties changed from none to 1"},
		{"maxProperties", "maxProperties: 2", "maxProperties: 1", ".: maxProperties changed from 2 to 1"},
		{"a new pattern", "", "pattern: a", `.: pattern changed from none to "a"`},
		{"pattern", "pattern: a+", "pattern: a", `.: pattern changed from "a+" to "a"`},
		{"multipleOf", "", "multipleOf: 2", ".: multipleOf changed from none to 2"},
		{"allOf", "", "allOf: [{minimum: 1}]", `.: allOf changed from none to [{"minimum":1}]`},
		{"anyOf", "anyOf: [{type: integer}, {}]", "anyOf: [{}]", `.: anyOf changed from [{"type":"integer"},{}] to [{}]`},
		{"oneOf", "", "oneOf: [{}]", ".: oneOf changed from none to [{}]"},
		{"not", "", "not: {}", ".: not changed from none to {}"},
		{"list type", "", "x-kubernetes-list-type: set", ".: list type changed from atomic to set"},
		{"list map keys", "x-kubernetes-list-map-keys: [a]", "x-kubernetes-list-map-keys: [a, b]", ".: list map keys changed from a to a,b"},
		{"map type", "x-kubernetes-map-type: atomic", "", ".: map type changed from atomic to granular"},
		{"int-or-string", "x-kubernetes-int-or-string: true", "", ".: int-or-string changed from true to false"},
		{"embedded resource", "", "x-kubernetes-embedded-resource: true", ".: embedded resource changed from false to true"},
		{"pruning", keeps, "", ".: unknown fields are now pruned"},
		{"a type for an unknown field", keeps, keeps + ", " + a, ".a: new field where any value was allowed"},
		{"a new rule", a, a + rule("has(self.a)"), ".: new rule has(self.a)"},
		{"a changed rule", a + rule("size(self.a) < 5"), a + rule("size(self.a) < 4"), ".: new rule size(self.a) < 4"},
		{"a rule for an old field", a, ab + rule("!has(self.a) || has(self.b)"), ".: new rule !has(self.a) || has(self.b)"},
		{"a rule that only seems to be for a new field", a, ab + rule("!has(self.b) || true ? false : true"), ".: new rule !has(self.b) || true ? false : true"},
		{"a rule that now runs on create", a + rule("r"), a + ", x-kubernetes-validations: [{rule: r, optionalOldSelf: true}]", ".: new rule r (with optionalOldSelf)"},
		{"inside a list", "properties: {l: {items: {" + ab + "}}}", "properties: {l: {items: {" + a + "}}}", ".l[*].b: removed"},
		{"inside a map", "additionalProperties: {}", "additionalProperties: {maxLength: 1}", ".*: maxLength changed from none to 1"},
		{"a map no more", "additionalProperties: {}", a, ".: no longer a map"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var before, after schema
			must(t, yaml.UnmarshalStrict([]byte("{"+c.before+"}"), &before))
			must(t, yaml.UnmarshalStrict([]byte("{"+c.after+"}"), &after))
			var f findings
			f.compareSchemas(field{}, before, after)
			wantChanges(t, each(f, strings.TrimSpace), c.want)
		})
	}
}
