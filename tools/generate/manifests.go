package main

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// refuseSecrets keeps a Secret's data out of a ManifestWorkload, which anyone with the view role may read.
// Markers can't do that: the objects have no Go type, and all kinds share the type of an override.
func refuseSecrets(root *apiextensionsv1.JSONSchemaProps) {
	const advice = "a Secret can't be inline: create it at the hub with the label flotilla.dev/propagate=true, and name it in spec.secrets"
	object := apiextensionsv1.JSONSchemaProps{
		Type: "object", XPreserveUnknownFields: new(true),
		// Rules see only the fields that are declared.
		Properties: map[string]apiextensionsv1.JSONSchemaProps{
			"apiVersion": {Type: "string", MaxLength: new(int64(317))},
			"kind":       {Type: "string", MaxLength: new(int64(63))},
		},
		XValidations: apiextensionsv1.ValidationRules{
			{Rule: "!has(self.kind) || !(self.kind in ['Secret', 'secret']) || has(self.apiVersion) && self.apiVersion.contains('/')", Message: advice},
			{
				Rule:    "!has(self.kind) || self.kind != 'List' && (!self.kind.endsWith('List') || has(self.apiVersion) && self.apiVersion.contains('/'))",
				Message: "a List can't be carried: give each of its items a key of its own",
			},
		},
	}
	spec := root.Properties["spec"]
	objects := spec.Properties["objects"]
	objects.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: &object}
	// A patch can omit its kind, so check the key too.
	objects.XValidations = apiextensionsv1.ValidationRules{{
		Rule: "self.all(key, !key.startsWith('secret/'))", Message: "no key may start with secret/; " + advice,
	}}
	spec.Properties["objects"] = objects

	patches := *objects.DeepCopy()
	patches.Description, patches.MinProperties = "Objects contains a patch for each object to change, under that object's key.", nil
	// The API server would silently drop a null, and the user would think that the object was removed.
	patches.AdditionalProperties.Schema.Nullable = true
	override := spec.Properties["overrides"].Items.Schema
	patch := override.Properties["patch"]
	patch.Description = "Patch changes some of the objects: strategically for built-in kinds, and by JSON merge for others. It can't add or remove one."
	patch.XPreserveUnknownFields, patch.Properties = nil, map[string]apiextensionsv1.JSONSchemaProps{"objects": patches}
	override.Properties["patch"] = patch
}
