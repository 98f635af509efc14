package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// filesWithLists are hand-written manifests that contain generated lists of kinds, such as:
//
//	# generated for each workload: {plural}/status
//	- runners/status
//	- workerpools/status
//	# end generated
//
// The files stay plain YAML, so a reader sees each rule with its reason and with all that it grants.
var filesWithLists = []string{
	"deploy/argocd/kustomization.yaml",
	"deploy/hub/kustomization.yaml",
	"deploy/hub/rbac.yaml",
	"deploy/hub/user-roles.yaml",
}

type definition = apiextensionsv1.CustomResourceDefinition

// groups select the hub's CRDs, by the words that follow "generated for each".
var groups = map[string]func(definition) bool{
	"kind":                             func(definition) bool { return true },
	"kind that users apply":            func(d definition) bool { return !isInternal(d) },
	"workload":                         isWorkload,
	"workload except ManifestWorkload": func(d definition) bool { return isWorkload(d) && d.Spec.Names.Kind != "ManifestWorkload" },
}

var listStart = regexp.MustCompile(`^( *)# generated for each ([^:]+): (.+)$`)

const listEnd = "# end generated"

// isWorkload reports whether d has the scale subresource, which only workloads do.
func isWorkload(d definition) bool {
	subresources := d.Spec.Versions[0].Subresources
	return subresources != nil && subresources.Scale != nil
}

// isInternal reports whether only Flotilla's programs write the kind.
func isInternal(d definition) bool {
	return strings.HasSuffix(d.Spec.Names.Kind, "Bundle") || d.Spec.Names.Kind == "PodQuery" || d.Spec.Names.Kind == "UsageReport"
}

func writeLists(hubCRDs []definition) error {
	slices.SortFunc(hubCRDs, func(a, b definition) int { return strings.Compare(a.Name, b.Name) })
	for _, file := range filesWithLists {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		filled, err := fillLists(string(data), hubCRDs)
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		if err := os.WriteFile(file, []byte(filled), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// fillLists replaces the items of each generated list in a manifest.
func fillLists(manifest string, crds []definition) (string, error) {
	var out []string
	lines := strings.Split(manifest, "\n")
	for i := 0; i < len(lines); i++ {
		out = append(out, lines[i])
		match := listStart.FindStringSubmatch(lines[i])
		if match == nil {
			continue
		}
		indent, selected, item := match[1], groups[match[2]], match[3]
		if selected == nil {
			return "", fmt.Errorf("line %d: unknown group of kinds %q", i+1, match[2])
		}
		// Skip only list items, so that a missing end marker can't swallow the rest of a rule.
		for i+1 < len(lines) && strings.HasPrefix(lines[i+1], indent+"- ") {
			i++
		}
		if i+1 == len(lines) || lines[i+1] != indent+listEnd {
			return "", fmt.Errorf("line %d: expected %q", i+2, listEnd)
		}
		for _, d := range crds {
			if selected(d) {
				out = append(out, indent+"- "+strings.NewReplacer("{kind}", d.Spec.Names.Kind, "{plural}", d.Spec.Names.Plural).Replace(item))
			}
		}
	}
	return strings.Join(out, "\n"), nil
}
