package revision

import (
	"maps"
	"slices"
)

// DefaultSidecarImage is the image that deploy/ names. It stands in where the hub's own isn't known.
const DefaultSidecarImage = "ghcr.io/flotilla-fleet/flotilla:dev"

// HasSidecar reports whether the pods on some cluster may run Flotilla's sidecar.
func (c *Content) HasSidecar() bool {
	for _, yt := range c.Inputs.Ytsaurus {
		if yt.HTTPProxy != nil {
			return true
		}
	}
	return false
}

// ReadyCaveat says what the readiness of this revision's pods doesn't prove, or is "".
func (c *Content) ReadyCaveat() string {
	for _, name := range slices.Sorted(maps.Keys(c.Inputs.Ytsaurus)) {
		if c.Inputs.Ytsaurus[name].HTTPProxy == nil {
			return "Registration with the masters isn't checked, because RemoteYtsaurus " + name + " has no httpProxy."
		}
	}
	return ""
}
