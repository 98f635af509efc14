package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// CRDs holds CustomResourceDefinitions by name.
type CRDs map[string]apiextensionsv1.CustomResourceDefinitionSpec

// ReadCRDs reads the hub's and the spoke's CRDs from the files of a release or a checkout.
func ReadCRDs(root string) (CRDs, error) {
	files, err := filepath.Glob(filepath.Join(root, "deploy", "*", "crds", "*.yaml"))
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s has no deploy/*/crds/*.yaml", root)
	}
	crds := CRDs{}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.UnmarshalStrict(data, &crd); err != nil {
			return nil, fmt.Errorf("reading %s: %w", file, err)
		}
		crds[crd.Name] = crd.Spec
	}
	return crds, nil
}

// CompareCRDs lists the changes that could refuse or alter an object that was valid, or surprise its reader.
func CompareCRDs(before, after CRDs) []string {
	var f findings
	for _, name := range sortedKeys(before) {
		old := before[name]
		kind := old.Names.Kind
		now, ok := after[name]
		if !ok {
			f.addf(kind, "removed")
			continue
		}
		f.changed(kind, "scope", string(old.Scope), string(now.Scope))
		f.changed(kind, "kind", kind, now.Names.Kind)
		f.changed(kind, "list kind", old.Names.ListKind, now.Names.ListKind)
		f.changed(kind, "singular name", old.Names.Singular, now.Names.Singular)
		f.removed(kind, "short name", old.Names.ShortNames, now.Names.ShortNames)
		f.removed(kind, "category", old.Names.Categories, now.Names.Categories)
		for _, version := range old.Versions {
			where := kind + " " + version.Name
			i := slices.IndexFunc(now.Versions, func(v crdVersion) bool { return v.Name == version.Name })
			switch {
			case i < 0:
				// Even one that isn't served may be what objects are stored as.
				f.addf(where, "removed")
			case version.Served && !now.Versions[i].Served:
				f.addf(where, "no longer served")
			default:
				f.compareVersions(where, version, now.Versions[i])
			}
		}
	}
	return f
}

type crdVersion = apiextensionsv1.CustomResourceDefinitionVersion

// compareVersions relies on each having a schema, as the API server demands.
func (f *findings) compareVersions(where string, before, after crdVersion) {
	old, now := subresources(before), subresources(after)
	// Adding it breaks a client that wrote an existing status with the rest of the object.
	if _, hadStatus := before.Schema.OpenAPIV3Schema.Properties["status"]; hadStatus || old.Status != nil {
		f.changed(where, "status subresource", asJSON(old.Status), asJSON(now.Status))
	}
	if old.Scale != nil {
		f.changed(where, "scale subresource", asJSON(old.Scale), asJSON(now.Scale))
	}
	column := func(c apiextensionsv1.CustomResourceColumnDefinition) string { return c.Name }
	f.removed(where, "printer column", each(before.AdditionalPrinterColumns, column), each(after.AdditionalPrinterColumns, column))
	selectable := func(s apiextensionsv1.SelectableField) string { return s.JSONPath }
	f.removed(where, "selectable field", each(before.SelectableFields, selectable), each(after.SelectableFields, selectable))
	f.compareSchemas(field{version: where}, *before.Schema.OpenAPIV3Schema, *after.Schema.OpenAPIV3Schema)
}

func subresources(version crdVersion) apiextensionsv1.CustomResourceSubresources {
	if version.Subresources == nil {
		return apiextensionsv1.CustomResourceSubresources{}
	}
	return *version.Subresources
}
