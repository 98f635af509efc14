// Package selectors decides which clusters a selector and a list of names pick.
package selectors

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Matcher is a checked ClusterMatch. Its zero value matches every cluster.
type Matcher struct {
	selector labels.Selector
	names    []string
}

// Compile checks m. An error names the field at fault, under path.
func Compile(m v1alpha1.ClusterMatch, path *field.Path) (Matcher, error) {
	matcher := Matcher{names: m.ClusterNames}
	if m.ClusterSelector == nil {
		return matcher, nil
	}
	var err error
	matcher.selector, err = Selector(m.ClusterSelector, path.Child("clusterSelector"))
	return matcher, err
}

// Selector checks a label selector. An error names the field at fault, under path.
func Selector(s *metav1.LabelSelector, path *field.Path) (labels.Selector, error) {
	if errs := validation.ValidateLabelSelector(s, validation.LabelSelectorValidationOptions{}, path); len(errs) > 0 {
		// Labels are checked in map order; the same spec must always give the same message.
		return nil, slices.MinFunc(errs, func(a, b *field.Error) int {
			return strings.Compare(a.Error(), b.Error())
		})
	}
	return metav1.LabelSelectorAsSelector(s)
}

// Matches reports whether the cluster passes both the selector and the names.
func (m Matcher) Matches(name string, clusterLabels map[string]string) bool {
	if len(m.names) > 0 && !slices.Contains(m.names, name) {
		return false
	}
	return m.selector == nil || m.selector.Matches(labels.Set(clusterLabels))
}

// Keys lists the labels that a selector reads.
func Keys(s *metav1.LabelSelector) []string {
	if s == nil {
		return nil
	}
	keys := slices.Collect(maps.Keys(s.MatchLabels))
	for _, term := range s.MatchExpressions {
		keys = append(keys, term.Key)
	}
	return keys
}

// HasLabel selects the objects that carry a label, whatever its value. The key must be a constant.
func HasLabel(key string) labels.Selector {
	exists, err := labels.NewRequirement(key, selection.Exists, nil)
	utilruntime.Must(err)
	return labels.NewSelector().Add(*exists)
}
