package plan

import (
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/match"
)

// Policy is a checked Placement. Its zero value divides evenly among all clusters.
type Policy struct {
	selection   match.Matcher
	duplicated  bool
	preferences []preference
}

type preference struct {
	match.Matcher
	weight int64
}

// Compile checks a placement, which may be nil. An error names the field at fault.
func Compile(p *v1alpha1.Placement) (Policy, error) {
	if p == nil {
		return Policy{}, nil
	}
	path := field.NewPath("spec", "placement")
	selection, err := match.Compile(p.ClusterMatch, path)
	if err != nil {
		return Policy{}, err
	}
	policy := Policy{selection: selection, duplicated: p.Strategy == v1alpha1.StrategyDuplicated}
	for i, pref := range p.Preferences {
		m, err := match.Compile(pref.ClusterMatch, path.Child("preferences").Index(i))
		if err != nil {
			return Policy{}, err
		}
		policy.preferences = append(policy.preferences, preference{m, int64(ptr.Deref(pref.Weight, 1))})
	}
	return policy, nil
}

// Selects reports whether the placement's selector and names pass the cluster.
func (p Policy) Selects(c Cluster) bool {
	return p.selection.Matches(c.Name, c.Labels)
}

func (p Policy) weight(c Cluster) int64 {
	for _, pref := range p.preferences {
		if pref.Matches(c.Name, c.Labels) {
			return pref.weight
		}
	}
	return 1
}
