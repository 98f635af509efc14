package bundles

import (
	"bytes"
	"hash/maphash"
	"maps"
	"reflect"
	"slices"
	"sync"
	"weak"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// usualLabelsKey can't be a real label, because of its spaces.
const usualLabelsKey = "the usual labels"

// usualLabels stands in the cache for exactly the labels that the hub gives a Bundle. A map for each would take a tenth of a large hub's memory.
var usualLabels = map[string]string{usualLabelsKey: "true"}

// hasItsLabels reports whether a Bundle, cached or not, has those that the hub gives it.
func hasItsLabels(b *v1alpha1.Bundle, ref v1alpha1.WorkloadReference) bool {
	return b.Labels[usualLabelsKey] != "" || names.HasLabels(b.Labels, labelsOf(ref, clusterOf(b)))
}

// Compactor makes cached Bundles small. A workload's Bundles mostly have equal objects, and then share one copy.
type Compactor struct {
	seed maphash.Seed

	mu sync.Mutex
	// holders has, by the hash of an object, the latest Bundle with it. It keeps no Bundle alive.
	holders map[uint64]weak.Pointer[v1alpha1.Bundle]
	// sweepAt is the number of holders at which the dead ones are dropped.
	sweepAt int
}

// NewCompactor returns a Compactor for one cache.
func NewCompactor() *Compactor {
	return &Compactor{seed: maphash.MakeSeed(), holders: map[uint64]weak.Pointer[v1alpha1.Bundle]{}}
}

// Transform is the cache's transform. It also drops status.resources, which the hub doesn't read.
func (c *Compactor) Transform(in any) (any, error) {
	b, ok := in.(*v1alpha1.Bundle)
	if !ok {
		return in, nil
	}
	if b.Labels[usualLabelsKey] != "" {
		// An informer may transform an object twice.
		return b, nil
	}
	usual := maps.Equal(b.Labels, labelsOf(b.Spec.Workload, clusterOf(b)))
	if usual {
		b.Labels = nil
	}
	_, err := process.TrimMetadata(c.compact(b))
	if usual {
		b.Labels = usualLabels
	}
	return b, err
}

func (c *Compactor) compact(b *v1alpha1.Bundle) *v1alpha1.Bundle {
	b.Status.Resources, b.ManagedFields = nil, nil
	for i, object := range b.Spec.Objects {
		other := c.swapHolder(object.Raw, b)
		if other == nil {
			continue
		}
		if j := slices.IndexFunc(other.Spec.Objects, func(o runtime.RawExtension) bool { return bytes.Equal(o.Raw, object.Raw) }); j >= 0 {
			b.Spec.Objects[i] = other.Spec.Objects[j]
		}
		if i == len(b.Spec.Objects)-1 && b.Spec.Workload == other.Spec.Workload && reflect.DeepEqual(&b.Spec.Rendered, &other.Spec.Rendered) {
			b.Spec.Workload, b.Spec.Rendered = other.Spec.Workload, other.Spec.Rendered
		}
	}
	return b
}

// swapHolder makes b the holder of an object, and returns the previous holder, or nil.
func (c *Compactor) swapHolder(object []byte, b *v1alpha1.Bundle) *v1alpha1.Bundle {
	key := maphash.Bytes(c.seed, object)
	c.mu.Lock()
	defer c.mu.Unlock()
	previous := c.holders[key].Value()
	if c.holders[key] = weak.Make(b); len(c.holders) > c.sweepAt {
		maps.DeleteFunc(c.holders, func(_ uint64, holder weak.Pointer[v1alpha1.Bundle]) bool { return holder.Value() == nil })
		c.sweepAt = 2 * len(c.holders)
	}
	if previous == b {
		// An informer may transform an object twice.
		return nil
	}
	return previous
}
