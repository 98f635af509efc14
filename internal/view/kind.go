package view

import (
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
)

// Kind is a kind that has a status to show: a workload kind, or ResourceBundleState.
type Kind struct {
	Name, Plural string
}

// BundleStateKind is ResourceBundleState, which watches pods and runs none.
var BundleStateKind = Kind{Name: "ResourceBundleState", Plural: "resourcebundlestates"}

// Kinds lists the workload kinds and ResourceBundleState.
func Kinds() []Kind { return append(WorkloadKinds(), BundleStateKind) }

// WorkloadKinds lists the kinds that run pods.
func WorkloadKinds() []Kind {
	var all []Kind
	for _, kind := range kinds.All() {
		all = append(all, Kind{Name: kind.Name, Plural: kind.Plural})
	}
	return all
}

// ParseKind accepts a kind as kubectl does: singular, plural or short, in any case, with or without its group.
func ParseKind(word string) (Kind, bool) {
	word = strings.TrimSuffix(strings.ToLower(word), "."+v1alpha1.GroupVersion.Group)
	word = strings.TrimSuffix(word, "."+v1alpha1.GroupVersion.Version)
	for _, kind := range Kinds() {
		if word == kind.String() || word == kind.Plural || word == kind.ShortName() {
			return kind, true
		}
	}
	return Kind{}, false
}

// String is the kind as people type it.
func (k Kind) String() string { return strings.ToLower(k.Name) }

// ShortName is the CRD's short name: "fl" and the kind's initials.
func (k Kind) ShortName() string {
	return "fl" + strings.ToLower(strings.Join(strings.FieldsFunc(k.Name, unicode.IsLower), ""))
}

// Resource is the API resource that serves the kind.
func (k Kind) Resource() schema.GroupVersionResource {
	return v1alpha1.GroupVersion.WithResource(k.Plural)
}

// Argument names a workload as a command takes it: "runner/ci".
func Argument(ref v1alpha1.WorkloadReference) string {
	return strings.ToLower(ref.Kind) + "/" + ref.Name
}

// QualifiedName is Argument with the namespace in front: "team/runner/ci".
func QualifiedName(ref v1alpha1.WorkloadReference) string { return ref.Namespace + "/" + Argument(ref) }
