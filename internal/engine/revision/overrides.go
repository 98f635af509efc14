package revision

import (
	"slices"
	"strings"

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
			Workload: c.Workload, Labels: c.Labels, Annotations: c.Annotations, Inputs: c.Inputs, Cluster: cluster, RestartedAt: c.RestartedAt,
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

// CheckOverrides returns an *InvalidError if the overrides that match t are invalid together, on any cluster.
func (c *Content) CheckOverrides(t Target) error {
	p, err := c.apply(c.unpatched(), c.matching(t)...)
	if err != nil {
		return err
	}
	out, err := c.output(p, anyCluster)
	if err == nil {
		_, _, err = c.useCopies(out, p)
	}
	return err
}
