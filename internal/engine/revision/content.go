// Package revision builds a self-contained revision from a workload and the hub objects that it refers to,
// and renders a revision for any cluster. It calls no API server.
package revision

import (
	"crypto/sha256"
	"fmt"

	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/selectors"
)

// format is the version of the stored form. A revision's ID is a hash of that form, so any change to the form
// rolls out every workload again. A new field must be omitted while it is empty.
const format = 1

// Content is everything that rendering needs, except the cluster. It comes from Build or Unmarshal.
// It must not be changed, so goroutines may share it.
type Content struct {
	Format    int                        `json:"format"`
	Workload  v1alpha1.WorkloadReference `json:"workload"`
	Fields    kinds.Fields               `json:"fields"`
	Overrides []Override                 `json:"overrides,omitempty"`
	// Labels and Annotations are those of the workload that its kind passes on to the rendered objects.
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Inputs      render.Inputs     `json:"inputs,omitzero"`
	// RestartedAt is spec.restartedAt, in UTC.
	RestartedAt string `json:"restartedAt,omitempty"`

	// ConfigMaps has the propagated ConfigMaps, by their names at the hub.
	ConfigMaps map[string]ConfigData `json:"configMaps,omitempty"`
	// SecretVersions identify the data of the propagated Secrets, by their names at the hub.
	SecretVersions map[string]string `json:"secretVersions,omitempty"`
	// SecretLabels has the labels of the Secrets that a ManifestWorkload lists.
	// Annotations aren't propagated, because some tools copy a Secret's data into them.
	SecretLabels map[string]map[string]string `json:"secretLabels,omitempty"`
	// KeptSecrets names the listed Secrets that are marked never to be deleted.
	KeptSecrets []string `json:"keptSecrets,omitempty"`
	// PullSecrets are propagated too, but their data isn't part of the revision.
	PullSecrets []string `json:"pullSecrets,omitempty"`
	// OnSpoke lists the references that aren't propagated, as "Secret/name". Each spoke must have its own.
	OnSpoke []string `json:"onSpoke,omitempty"`

	id       string
	digest   [sha256.Size]byte
	kind     kinds.Kind
	matchers []selectors.Matcher
	// copies has the name on the spokes of each propagated object.
	copies map[reference]string
}

// Override is a v1alpha1.Override with its patch decoded, so that it has one stored form.
type Override struct {
	v1alpha1.ClusterMatch `json:",inline"`

	Patch kinds.Patch `json:"patch"`
}

// ConfigData is the part of a ConfigMap that is propagated.
type ConfigData struct {
	Data       map[string]string `json:"data,omitempty"`
	BinaryData map[string][]byte `json:"binaryData,omitempty"`
}

// ID identifies the revision. Equal contents have equal IDs, on any hub.
func (c *Content) ID() string { return c.id }

// Marshal returns the JSON that the ID is a hash of. It contains no Secret's data.
func (c *Content) Marshal() ([]byte, error) { return json.Marshal(c) }

// MarshalSorted is Marshal with all keys sorted, for a ControllerRevision's data. That field is immutable and compared
// as bytes, and an API server sorts its keys when it applies a patch. With any other order, it would refuse the patch.
func (c *Content) MarshalSorted() ([]byte, error) {
	data, err := c.Marshal()
	if err != nil {
		return nil, err
	}
	var object map[string]any
	if err := json.Unmarshal(data, &object); err != nil {
		return nil, err
	}
	return json.Marshal(object)
}

// Unmarshal reads what Marshal wrote, in any order of keys.
func Unmarshal(data []byte) (*Content, error) {
	var c Content
	if err := json.Unmarshal(data, &c); err != nil {
		return nil, fmt.Errorf("reading a revision: %w", err)
	}
	if c.Format != format {
		return nil, fmt.Errorf("the revision has format %d, and this release reads format %d", c.Format, format)
	}
	var ok bool
	if c.kind, ok = kinds.Named(c.Workload.Kind); !ok {
		return nil, fmt.Errorf("the revision is of the unknown kind %q", c.Workload.Kind)
	}
	if err := c.compile(); err != nil {
		return nil, err
	}
	if err := c.assignID(); err != nil {
		return nil, err
	}
	return &c, nil
}

// Digest identifies the content too. Unlike the ID, it is too long for anyone to find two contents that share it.
func (c *Content) Digest() [sha256.Size]byte { return c.digest }

func overridePath(i int) *field.Path { return field.NewPath("spec", "overrides").Index(i) }

func (c *Content) compile() error {
	for i, override := range c.Overrides {
		matcher, err := selectors.Compile(override.ClusterMatch, overridePath(i))
		if err != nil {
			return &InvalidError{Err: err}
		}
		c.matchers = append(c.matchers, matcher)
	}
	return nil
}

// assignID sets the ID of the finished content, and names its copies.
func (c *Content) assignID() error {
	data, err := c.marshalWithinLimit()
	if err != nil {
		return err
	}
	c.id, c.digest, c.copies = names.Hash(10, string(data)), sha256.Sum256(data), c.nameCopies()
	return nil
}
