package revision

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// dryRunResult is what is true of a revision on all clusters.
type dryRunResult struct {
	// references has the references of all renderings.
	references sets.Set[reference]
	// selector has the labels that all renderings share.
	selector map[string]string
	// listedSecrets has the Secrets in spec.secrets, which must be propagated.
	listedSecrets []string
	claims        render.Claims
}

// dryRun collects a dryRunResult over several renderings of one content.
type dryRun struct {
	dryRunResult

	content *Content
}

// anyCluster stands in for a real cluster in a dry run. Its names are short, so it fails only where every cluster would.
var anyCluster = render.Cluster{Name: "c", Domain: "any"}

// dryRenderOverrides renders c without overrides, and then with each override. So an invalid override is rejected
// before any cluster matches it, and the revision includes the ConfigMaps and Secrets that any cluster needs.
func dryRenderOverrides(c *Content) (dryRunResult, error) {
	d := &dryRun{content: c, dryRunResult: dryRunResult{references: sets.New[reference]()}}
	native := anyCluster
	native.NativeWorkerPools = true
	for _, cluster := range slices.Compact([]render.Cluster{c.kind.UsedClusterFields(anyCluster), c.kind.UsedClusterFields(native)}) {
		if _, err := d.try(cluster, c.unpatched()); err != nil {
			return dryRunResult{}, err
		}
	}
	if err := d.tryOverrides(); err != nil {
		return dryRunResult{}, err
	}
	return d.dryRunResult, nil
}

// tryOverrides accepts an override that is valid alone or on top of earlier overrides. For example, it may set the
// resources of a container that an earlier override adds. Overrides for different clusters may contradict each other,
// so it keeps several stacks of them. The number of stacks is bounded, because any tenant can cause this work.
func (d *dryRun) tryOverrides() error {
	const maxStacks = 4
	var stacks []patched
	for i := range d.content.Overrides {
		stacked := false
		for n, stack := range stacks {
			if higher, err := d.try(anyCluster, stack, i); err == nil {
				stacks[n], stacked = higher, true
			}
		}
		switch alone, err := d.try(anyCluster, d.content.unpatched(), i); {
		case stacked:
		case err != nil:
			return err
		case len(stacks) < maxStacks:
			stacks = append(stacks, alone)
		}
	}
	return nil
}

func (d *dryRun) try(cluster render.Cluster, base patched, overrides ...int) (patched, error) {
	p, err := d.content.apply(base, overrides...)
	if err != nil {
		return p, err
	}
	checked := p
	if len(overrides) == 1 {
		// The base is known to be valid, so render only the fields that the override affects.
		checked.fields = d.content.kind.Affected(p.fields, d.content.Overrides[overrides[0]].Patch)
	}
	out, err := d.content.output(checked, cluster)
	if err != nil {
		return p, err
	}
	d.listedSecrets = slices.Clone(out.Secrets)
	d.claims = render.Claims{MadeBy: cmp.Or(d.claims.MadeBy, out.Claims.MadeBy), DeletedBy: cmp.Or(d.claims.DeletedBy, out.Claims.DeletedBy)}
	eachReference(out, func(r reference, _ *string) { d.references.Insert(r) })
	if d.selector == nil {
		d.selector = maps.Clone(out.Selector)
	}
	maps.DeleteFunc(d.selector, func(key, value string) bool { return out.Selector[key] != value })
	return p, nil
}
