package bundles

import (
	"errors"
	"fmt"
	"maps"
	"testing"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestABatchEndsAfterSoManySuccesses(t *testing.T) {
	for name, c := range map[string]struct {
		bundles, failing, written int
		done                      bool
	}{
		"nothing to write":            {done: true},
		"exactly a batch":             {bundles: batchSize, written: batchSize, done: true},
		"one more":                    {bundles: batchSize + 1, written: batchSize},
		"one fails":                   {bundles: 3, failing: 1, written: 2},
		"many fail ahead of the rest": {bundles: 4 * batchSize, failing: 2 * batchSize, written: batchSize},
	} {
		var list []*v1alpha1.Bundle
		for i := range c.bundles {
			list = append(list, newBundle(v1alpha1.WorkloadReference{}, fmt.Sprint("c", i)))
			list[i].Generation = int64(i)
		}
		b := batch{view: &View{Bundles: Set{}}, left: batchSize}
		done, err := b.run(list, func(bundle *v1alpha1.Bundle) (*v1alpha1.Bundle, error) {
			if bundle.Generation < int64(c.failing) {
				return nil, errors.New("refused")
			}
			return bundle, nil
		})
		if done != c.done || (err != nil) != (c.failing > 0) || len(b.view.Bundles) != c.written {
			t.Errorf("%s: got done %t, %d written and %v", name, done, len(b.view.Bundles), err)
		}
	}
}

func TestOnlyNewSpecsCountAsUnwritten(t *testing.T) {
	bundle := func(cluster string, generation int64, replicas int32) *v1alpha1.Bundle {
		b := newBundle(v1alpha1.WorkloadReference{}, cluster)
		b.Generation, b.Spec.Replicas = generation, replicas
		return b
	}
	before := Set{"relabelled": bundle("relabelled", 1, 1), "raised": bundle("raised", 1, 1), "lowered": bundle("lowered", 1, 2)}
	changes := Changes{
		Raise: []*v1alpha1.Bundle{bundle("relabelled", 1, 1), bundle("raised", 1, 2), bundle("new", 0, 1)},
		Lower: []*v1alpha1.Bundle{bundle("lowered", 1, 1)},
	}
	now := maps.Clone(before)
	for i, written := range []*v1alpha1.Bundle{bundle("relabelled", 1, 1), bundle("raised", 2, 2), bundle("new", 1, 1), bundle("lowered", 2, 1)} {
		if now[clusterOf(written)] = written; countUnwritten(before, now, changes) != 3-i {
			t.Errorf("after %s, %d are left, want %d", clusterOf(written), countUnwritten(before, now, changes), 3-i)
		}
	}
}
