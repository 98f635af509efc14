package revision

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// Revision is a workload's current revision: its Content, and the Secret data that is never stored with it.
type Revision struct {
	ID string
	Content
	// Secrets has the type and data of each of SecretCopies, under the copy's name and with no namespace.
	Secrets []*corev1.Secret
	// Selector matches the workload's pods on any cluster.
	Selector string
}

// Build makes the current revision of w. previous is nil, or finds the latest stored revision, which most workloads don't need.
// An error is an *InvalidError, a *MissingError or an error from src or previous.
func Build(kind kinds.Kind, w v1alpha1.Workload, src Source, previous func() (*Content, error)) (*Revision, error) {
	r := &Revision{Content: Content{Format: format, Workload: kind.Reference(w), kind: kind}}
	if err := r.readSpec(w); err != nil {
		return nil, err
	}
	if err := r.readInputs(kind.InputNames(w), src); err != nil {
		return nil, err
	}
	found, err := dryRuns.get(&r.Content)
	if err != nil {
		return nil, err
	}
	if err := found.claims.Check(kind.Constraints(w).Volumes); err != nil {
		return nil, &InvalidError{Err: err}
	}
	if err := r.propagate(found, src, previous); err != nil {
		return nil, err
	}
	if err := r.assignID(); err != nil {
		return nil, err
	}
	r.ID, r.Selector = r.id, labels.Set(found.selector).String()
	return r, nil
}

func (c *Content) readSpec(w v1alpha1.Workload) (err error) {
	if c.Fields, err = c.kind.Fields(w); err != nil {
		return &InvalidError{Err: err}
	}
	c.Labels, c.Annotations = c.kind.InheritedMetadata(w)
	if at := w.FleetSpec().RestartedAt; !at.IsZero() {
		c.RestartedAt = at.UTC().Format(time.RFC3339)
	}
	for i, override := range w.FleetSpec().Overrides {
		patch, err := c.kind.ParsePatch(override.Patch.Raw, overridePath(i).Child("patch"))
		if err != nil {
			return &InvalidError{Err: err}
		}
		c.Overrides = append(c.Overrides, Override{ClusterMatch: *override.ClusterMatch.DeepCopy(), Patch: patch})
	}
	if err := c.checkSpecSize(); err != nil {
		return err
	}
	return c.compile()
}

func (c *Content) readInputs(needs render.InputNames, src Source) error {
	missing := func(kind, name string, err error) error {
		if err != nil {
			return lookupError(kind, name, err)
		}
		return &MissingError{Kind: kind, Namespace: c.Workload.Namespace, Name: name}
	}
	for _, name := range needs.Ytsaurus {
		y, err := src.Ytsaurus(name)
		if err != nil || y == nil {
			return missing("RemoteYtsaurus", name, err)
		}
		put(&c.Inputs.Ytsaurus, name, *y.Spec.DeepCopy())
	}
	for _, name := range needs.ConfigMaps {
		m, err := src.ConfigMap(name)
		if err != nil || m == nil {
			return missing("ConfigMap", name, err)
		}
		// Never nil, so that no data and empty data have one stored form.
		data := map[string]string{}
		// Copy only the keys that the kind reads. Other servers may share the ConfigMap, and an edit of their keys must not make a revision.
		for _, key := range needs.Keys {
			if value, ok := m.Data[key]; ok {
				data[key] = value
			}
		}
		put(&c.Inputs.ConfigMaps, name, data)
	}
	return nil
}
