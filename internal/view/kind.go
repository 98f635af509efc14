package view

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// Kind is one that has a status to show: a workload kind, or ResourceBundleState.
type Kind struct {
	Name, Plural string
}

var bundleStateKind = Kind{Name: "ResourceBundleState", Plural: "resourcebundlestates"}

// Kinds lists them all.
func Kinds() []Kind { return append(WorkloadKinds(), bundleStateKind) }

// WorkloadKinds lists those that run pods.
func WorkloadKinds() []Kind {
	var all []Kind
	for _, kind := range kinds.All() {
		all = append(all, Kind{Name: kind.Name, Plural: kind.Plural})
	}
	return all
}

// ParseKind takes a kind as kubectl does: singular or plural, in any case, with or without its group.
func ParseKind(word string) (Kind, bool) {
	word = strings.TrimSuffix(strings.ToLower(word), "."+v1alpha1.GroupVersion.Group)
	word = strings.TrimSuffix(word, "."+v1alpha1.GroupVersion.Version)
	for _, kind := range Kinds() {
		if word == kind.String() || word == kind.Plural {
			return kind, true
		}
	}
	return Kind{}, false
}

// String is the kind as people type it.
func (k Kind) String() string { return strings.ToLower(k.Name) }

// Resource is where the API serves the kind.
func (k Kind) Resource() schema.GroupVersionResource {
	return v1alpha1.GroupVersion.WithResource(k.Plural)
}

// Query picks one workload of a kind that exists.
func Query(ref v1alpha1.WorkloadReference) read.Query {
	kind, _ := ParseKind(ref.Kind)
	return read.Query{Resource: kind.Resource(), Namespace: ref.Namespace, Name: ref.Name}
}

// Argument names a workload as a command takes it: "runner/ci".
func Argument(ref v1alpha1.WorkloadReference) string {
	return strings.ToLower(ref.Kind) + "/" + ref.Name
}

// qualified names a workload among those of all namespaces.
func qualified(ref v1alpha1.WorkloadReference) string { return ref.Namespace + "/" + Argument(ref) }
