package printing

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// PlannedManifests writes a plan's rendered objects as YAML. Clusters that get the same objects share one copy.
func PlannedManifests(p *view.Plan) ([]byte, error) {
	var b bytes.Buffer
	for _, w := range p.Workloads {
		group := lists.GroupBy(w.Clusters, func(s view.PlannedShare) string {
			// The objects were decoded from JSON, so encoding them can't fail.
			data, _ := json.Marshal(s.Objects)
			return string(data)
		})
		for _, shares := range group {
			clusters := strings.Join(lists.Map(shares, func(s view.PlannedShare) string { return s.Cluster }), ", ")
			for _, object := range shares[0].Objects {
				data, err := json.Marshal(object)
				if err == nil {
					data, err = yaml.JSONToYAML(text.EscapeControls(data))
				}
				if err != nil {
					return nil, err
				}
				fmt.Fprintf(&b, "---\n# %s on %s\n%s", w.WorkloadReference, clusters, data)
			}
			for _, secret := range shares[0].Secrets {
				fmt.Fprintf(&b, "# Secret %s goes to %s too, and isn't shown.\n", secret, clusters)
			}
		}
	}
	return b.Bytes(), nil
}
