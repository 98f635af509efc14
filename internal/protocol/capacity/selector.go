package capacity

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// NodeSelector is a pod's nodeSelector and required node affinity. The zero value matches every node.
type NodeSelector struct {
	// Required must all match.
	Required []corev1.NodeSelectorRequirement
	// Terms are alternatives. Unless there are none, all the requirements of one must match.
	Terms [][]corev1.NodeSelectorRequirement
}

// NodeSelectorOf reads a pod's spec or template. It leaves matchFields to the spoke's scheduler.
func NodeSelectorOf(spec *corev1.PodSpec) NodeSelector {
	var s NodeSelector
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		s.Required = append(s.Required, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{spec.NodeSelector[key]}})
	}
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			// An empty term matches no node, so it is no alternative.
			if len(term.MatchExpressions)+len(term.MatchFields) > 0 {
				s.Terms = append(s.Terms, term.MatchExpressions)
			}
		}
	}
	return s
}

// matches reports whether a node with these labels may match. keys are the reported keys, and a requirement on any other is met.
func (s NodeSelector) matches(keys []string, labels []v1alpha1.NodeLabel) bool {
	all := func(requirements []corev1.NodeSelectorRequirement) bool {
		return !slices.ContainsFunc(requirements, func(r corev1.NodeSelectorRequirement) bool {
			return slices.Contains(keys, r.Key) && !meets(labels, r)
		})
	}
	return all(s.Required) && (len(s.Terms) == 0 || slices.ContainsFunc(s.Terms, all))
}

func meets(labels []v1alpha1.NodeLabel, r corev1.NodeSelectorRequirement) bool {
	label, has := labelWithKey(labels, r.Key)
	if label.Mixed {
		return true
	}
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		return has && slices.Contains(r.Values, label.Value)
	case corev1.NodeSelectorOpNotIn:
		return !has || !slices.Contains(r.Values, label.Value)
	case corev1.NodeSelectorOpExists:
		return has
	case corev1.NodeSelectorOpDoesNotExist:
		return !has
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		bound, err := strconv.ParseInt(strings.Join(r.Values, ","), 10, 64)
		if err != nil {
			// The spoke says what is wrong with the requirement.
			return true
		}
		value, err := strconv.ParseInt(label.Value, 10, 64)
		return err == nil && value != bound && (value > bound) == (r.Operator == corev1.NodeSelectorOpGt)
	default:
		return true
	}
}

func labelWithKey(labels []v1alpha1.NodeLabel, key string) (v1alpha1.NodeLabel, bool) {
	if i := slices.IndexFunc(labels, func(l v1alpha1.NodeLabel) bool { return l.Key == key }); i >= 0 {
		return labels[i], true
	}
	return v1alpha1.NodeLabel{}, false
}

// Describe gives the requirements on those keys for a message, such as "kubernetes.io/arch=arm64 and zone in (a, b)".
func (s NodeSelector) Describe(keys []string) string {
	clauses := describeAll(s.Required, keys)
	var terms []string
	for _, term := range s.Terms {
		terms = append(terms, strings.Join(describeAll(term, keys), " and "))
	}
	switch alternatives := strings.Join(terms, " or "); {
	case len(terms) == 0, slices.Contains(terms, ""):
	case len(terms) > 1 && len(clauses) > 0:
		clauses = append(clauses, "("+alternatives+")")
	default:
		clauses = append(clauses, alternatives)
	}
	return strings.Join(clauses, " and ")
}

func describeAll(requirements []corev1.NodeSelectorRequirement, keys []string) (clauses []string) {
	for _, r := range requirements {
		if slices.Contains(keys, r.Key) {
			clauses = append(clauses, describe(r))
		}
	}
	return clauses
}

// describe follows the syntax of "kubectl get nodes --selector".
func describe(r corev1.NodeSelectorRequirement) string {
	values := strings.Join(r.Values, ", ")
	switch {
	case r.Operator == corev1.NodeSelectorOpExists:
		return r.Key
	case r.Operator == corev1.NodeSelectorOpDoesNotExist:
		return "!" + r.Key
	case r.Operator == corev1.NodeSelectorOpGt:
		return r.Key + ">" + values
	case r.Operator == corev1.NodeSelectorOpLt:
		return r.Key + "<" + values
	case r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1:
		return r.Key + "=" + values
	default:
		return r.Key + " " + strings.ToLower(string(r.Operator)) + " (" + values + ")"
	}
}
