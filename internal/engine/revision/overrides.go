package revision

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// matching returns the indexes of the overrides that apply to t.
func (c *Content) matching(t Target) []int {
	var indexes []int
	for i, matcher := range c.matchers {
		if matcher.Matches(t.Cluster.Name, t.Labels) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// patched is the kind's own fields after some overrides.
type patched struct {
	fields    kinds.Fields
	overrides []int
}

func (p patched) String() string {
	var paths []string
	for _, i := range p.overrides {
		paths = append(paths, overridePath(i).String())
	}
	return strings.Join(paths, " and ")
}

func (c *Content) unpatched() patched { return patched{fields: c.Fields} }

// apply returns p with those overrides on top.
func (c *Content) apply(p patched, overrides ...int) (patched, error) {
	for _, i := range overrides {
		fields, err := c.kind.Apply(p.fields, c.Overrides[i].Patch)
		if err != nil {
			return p, invalid("%s: %w", overridePath(i).Child("patch"), err)
		}
		p = patched{fields, append(slices.Clip(p.overrides), i)}
	}
	return p, nil
}

// output renders the kind's objects.
func (c *Content) output(p patched, cluster render.Cluster) (out render.Output, err error) {
	fields := p.fields
	if len(p.overrides) > 0 {
		fields, err = c.kind.Admit(fields)
	}
	if err == nil {
		out, err = c.kind.Render(fields, render.Context{
			Workload: c.Workload, Labels: c.Labels, Annotations: c.Annotations, Inputs: c.Inputs, Cluster: cluster,
		})
	}
	switch {
	case err == nil:
		return out, nil
	case len(p.overrides) == 0:
		return out, &InvalidError{Err: err}
	default:
		return out, invalid("after %s: %w", p, err)
	}
}

// findings are what holds for a revision across clusters.
type findings struct {
	// references has those of every rendering.
	references sets.Set[reference]
	// selector has the labels that all renderings share.
	selector map[string]string
	// listed has the Secrets that must travel.
	listed []string
	claims render.Claims
}

// survey gathers the findings of a content.
type survey struct {
	findings

	content *Content
}

// anyCluster stands in for clusters yet to come. Its names are short, so that it fails only where all would.
var anyCluster = render.Cluster{Name: "c", Domain: "any"}

// surveyOf renders c with no override and with each, so that a fault shows before any cluster matches
// it, and so that the revision holds what every cluster needs.
func surveyOf(c *Content) (findings, error) {
	s := &survey{content: c, findings: findings{references: sets.New[reference]()}}
	native := anyCluster
	native.NativeWorkerPools = true
	for _, cluster := range slices.Compact([]render.Cluster{c.kind.Reads(anyCluster), c.kind.Reads(native)}) {
		if _, err := s.try(cluster, c.unpatched()); err != nil {
			return findings{}, err
		}
	}
	if err := s.tryOverrides(); err != nil {
		return findings{}, err
	}
	return s.findings, nil
}

// tryOverrides accepts an override that is valid alone or on top of earlier ones: it may set the
// resources of a container that one of them adds. Overrides for different clusters may contradict each
// other, so it keeps several stacks of them, but few, because the work is any tenant's to order.
func (s *survey) tryOverrides() error {
	const maxStacks = 4
	var stacks []patched
	for i := range s.content.Overrides {
		stacked := false
		for n, stack := range stacks {
			if higher, err := s.try(anyCluster, stack, i); err == nil {
				stacks[n], stacked = higher, true
			}
		}
		switch alone, err := s.try(anyCluster, s.content.unpatched(), i); {
		case stacked:
		case err != nil:
			return err
		case len(stacks) < maxStacks:
			stacks = append(stacks, alone)
		}
	}
	return nil
}

func (s *survey) try(cluster render.Cluster, base patched, overrides ...int) (patched, error) {
	p, err := s.content.apply(base, overrides...)
	if err != nil {
		return p, err
	}
	checked := p
	if len(overrides) == 1 {
		// The base has passed already.
		checked.fields = s.content.kind.Affected(p.fields, s.content.Overrides[overrides[0]].Patch)
	}
	out, err := s.content.output(checked, cluster)
	if err != nil {
		return p, err
	}
	s.listed = slices.Clone(out.Secrets)
	s.claims = render.Claims{MadeBy: cmp.Or(s.claims.MadeBy, out.Claims.MadeBy), DeletedBy: cmp.Or(s.claims.DeletedBy, out.Claims.DeletedBy)}
	eachReference(out, func(r reference, _ *string) { s.references.Insert(r) })
	if s.selector == nil {
		s.selector = maps.Clone(out.Selector)
	}
	maps.DeleteFunc(s.selector, func(key, value string) bool { return out.Selector[key] != value })
	return p, nil
}
