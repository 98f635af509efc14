package revision

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/jsonsize"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

const (
	// maxSpecBytes bounds the work of rendering, so it doesn't count JSON's escapes.
	maxSpecBytes = 512 << 10
	// maxItems is the most objects, and the most Secrets, that a Bundle's schema allows.
	maxItems = 128
)

// checkSpecSize checks the kind's own fields and the overrides.
func (c *Content) checkSpecSize() error {
	if c.kind.LimitsOwnSize {
		return nil
	}
	spec, err := json.Marshal(Content{Fields: c.Fields, Overrides: c.Overrides})
	if err == nil {
		err = jsonsize.Of(spec).CheckPlain("spec", maxSpecBytes)
	}
	return asInvalid(err)
}

// marshalWithinLimit is Marshal, with an error if the content is too large to store.
func (c *Content) marshalWithinLimit() ([]byte, error) {
	data, err := c.Marshal()
	if len(data) <= jsonsize.MaxStored {
		return data, err
	}
	size := jsonsize.Of(data)
	for _, configMap := range c.ConfigMaps {
		size.CountAsBinary(configMap.BinaryData)
	}
	return nil, asInvalid(size.CheckStored("the spec with its ConfigMaps"))
}

// checkBundleSize checks that a Bundle can store rendered, which was made from those objects.
func checkBundleSize(rendered v1alpha1.Rendered, objects []render.Object) error {
	if len(rendered.Objects) > maxItems || len(rendered.Secrets) > maxItems {
		return invalid("the workload has %d objects and %d Secrets, and the limit is %d of each", len(rendered.Objects), len(rendered.Secrets), maxItems)
	}
	var size jsonsize.Size
	for i, o := range objects {
		size.Add(jsonsize.Of(rendered.Objects[i].Raw))
		if configMap, ok := o.(*corev1.ConfigMap); ok {
			size.CountAsBinary(configMap.BinaryData)
		}
	}
	rendered.Objects = nil
	rest, err := json.Marshal(rendered)
	if err != nil {
		return err
	}
	size.Add(jsonsize.Of(rest))
	return asInvalid(size.CheckStored("what the workload sends to a cluster"))
}
