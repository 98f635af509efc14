package revision

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/internal/render"
)

// anyCluster stands in for clusters yet to come. Its names are short, so that it fails only where all would.
var anyCluster = render.Cluster{Name: "c", Domain: "local"}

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

// output renders the kind's objects under those overrides.
func (c *Content) output(overrides []int, cluster render.Cluster) (render.Output, error) {
	fields := c.Fields
	for _, i := range overrides {
		var err error
		if fields, err = c.kind.Apply(fields, c.Overrides[i].Patch); err != nil {
			return render.Output{}, invalid("%s: %w", overridePath(i).Child("patch"), err)
		}
	}
	out, err := c.kind.Render(fields, render.Context{
		Workload: c.Workload, Labels: c.Labels, Annotations: c.Annotations, Inputs: c.Inputs, Cluster: cluster,
	})
	switch {
	case err == nil:
		return out, nil
	case len(overrides) == 0:
		return out, &InvalidError{Err: err}
	default:
		return out, invalid("after %s: %w", describe(overrides), err)
	}
}

func describe(overrides []int) string {
	var paths []string
	for _, i := range overrides {
		paths = append(paths, overridePath(i).String())
	}
	return strings.Join(paths, " and ")
}

// findings are what holds for a revision across clusters.
type findings struct {
	// references has those of every rendering.
	references sets.Set[reference]
	// selector has the labels that all renderings share.
	selector map[string]string
}

// survey renders the spec with no override and with each, so that a fault shows before any cluster
// matches it, and so that the revision holds what every cluster needs.
func (c *Content) survey() (findings, error) {
	found := findings{references: sets.New[reference]()}
	try := func(cluster render.Cluster, overrides ...int) error {
		out, err := c.output(overrides, cluster)
		if err != nil {
			return err
		}
		eachReference(out, func(r reference, _ *string) { found.references.Insert(r) })
		if found.selector == nil {
			found.selector = maps.Clone(out.Selector)
		}
		maps.DeleteFunc(found.selector, func(key, value string) bool { return out.Selector[key] != value })
		return nil
	}
	if err := try(anyCluster); err != nil {
		return found, err
	}
	if native := (render.Cluster{Name: anyCluster.Name, Domain: anyCluster.Domain, NativeWorkerPools: true}); c.kind.Reads(native).NativeWorkerPools {
		if err := try(native); err != nil {
			return found, err
		}
	}

	var all []int
	for i := range c.Overrides {
		all = append(all, i)
		// An override may build on earlier ones: it may set the resources of a container that one adds.
		alone := try(anyCluster, i)
		stacked := i > 0 && try(anyCluster, all...) == nil
		if alone != nil && !stacked && !slices.ContainsFunc(all[:i], func(j int) bool { return try(anyCluster, j, i) == nil }) {
			return found, alone
		}
	}
	return found, nil
}
