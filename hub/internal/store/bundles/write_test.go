package bundles

import (
	"errors"
	"fmt"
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
