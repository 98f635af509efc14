package revision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// propagate adds to the revision each referenced ConfigMap and Secret that has the propagate label "true".
func (r *Revision) propagate(found dryRunResult, src Source, previous func() (*Content, error)) error {
	onSpoke := sets.New[string]()
	for _, ref := range slices.SortedFunc(maps.Keys(found.references), func(a, b reference) int {
		return cmp.Or(cmp.Compare(a.use, b.use), cmp.Compare(a.name, b.name))
	}) {
		propagate := r.propagateSecret
		if ref.use == asConfigMap {
			propagate = r.propagateConfigMap
		}
		label, err := propagate(ref, src)
		var last *Content
		if err == nil && label != "true" && previous != nil {
			last, err = previous()
		}
		switch {
		case err != nil:
			return err
		case label == "true":
		case slices.Contains(found.listedSecrets, ref.name):
			return &MissingError{Kind: ref.kind(), Namespace: r.Workload.Namespace, Name: ref.name,
				Why: `is listed in spec.secrets, and doesn't exist at the hub with the label flotilla.dev/propagate: "true"`}
		case label != "false" && last.propagates(ref):
			return &MissingError{Kind: ref.kind(), Namespace: r.Workload.Namespace, Name: ref.name, WasPropagated: true}
		case !onSpoke.Has(ref.String()):
			onSpoke.Insert(ref.String())
			r.OnSpoke = append(r.OnSpoke, ref.String())
		}
	}
	return nil
}

// propagateConfigMap returns the ConfigMap's propagate label, and adds the ConfigMap if the label is "true".
func (r *Revision) propagateConfigMap(ref reference, src Source) (string, error) {
	m, err := src.ConfigMap(ref.name)
	if err != nil || m == nil {
		return "", lookupError(ref.kind(), ref.name, err)
	}
	label := m.Labels[v1alpha1.LabelPropagate]
	if label == "true" {
		m = m.DeepCopy()
		put(&r.ConfigMaps, ref.name, ConfigData{Data: m.Data, BinaryData: m.BinaryData})
	}
	return label, nil
}

// propagateSecret is propagateConfigMap for Secrets.
func (r *Revision) propagateSecret(ref reference, src Source) (string, error) {
	s, err := src.Secret(ref.name)
	if err != nil || s == nil {
		return "", lookupError(ref.kind(), ref.name, err)
	}
	label := s.Labels[v1alpha1.LabelPropagate]
	if label != "true" {
		return label, nil
	}
	if s.Type == corev1.SecretTypeServiceAccountToken {
		return "", invalid("Secret %s/%s has type %s, which can't be propagated; put the token in an Opaque Secret", r.Workload.Namespace, ref.name, s.Type)
	}
	var version string
	if ref.use == asPullSecret {
		r.PullSecrets = append(r.PullSecrets, ref.name)
	} else {
		version = secretVersion(r.Workload.Namespace, s)
		put(&r.SecretVersions, ref.name, version)
	}
	if r.kind.KeepsSecretMetadata {
		if labels := kinds.WithoutHubOnlyKeys(s.Labels); labels != nil {
			put(&r.SecretLabels, ref.name, labels)
		}
		if protocol.Kept(schema.GroupKind{Kind: "Secret"}, s.Annotations) {
			r.KeptSecrets = append(r.KeptSecrets, ref.name)
		}
	}
	r.Secrets = append(r.Secrets, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: r.copyName(ref.name, version)},
		Type:       secretType(s),
		Data:       s.DeepCopy().Data,
	})
	return label, nil
}

func lookupError(kind, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("reading %s %s: %w", kind, name, err)
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// propagates reports whether c propagates the object that ref names, for any use. c may be nil.
func (c *Content) propagates(ref reference) bool {
	switch {
	case c == nil:
		return false
	case ref.use == asConfigMap:
		return c.copies[ref] != ""
	default:
		return c.copies[reference{asSecret, ref.name}] != "" || c.copies[reference{asPullSecret, ref.name}] != ""
	}
}

// copyName names this workload's copy of one version of an object. Copies from all tenants share a cluster's
// namespace at the hub, so the hash is long enough that no tenant can make a name collide with another's.
func (c *Content) copyName(name, version string) string {
	readable := strings.TrimRight(name[:min(len(name), 42)], "-.")
	return readable + "-" + names.Hash(20, c.Workload.Kind, c.Workload.Namespace, c.Workload.Name, name, version)
}

func (c *Content) nameCopies() map[reference]string {
	copies := map[reference]string{}
	for name, data := range c.ConfigMaps {
		copies[reference{asConfigMap, name}] = c.copyName(name, data.version())
	}
	for name, version := range c.SecretVersions {
		copies[reference{asSecret, name}] = c.copyName(name, version)
	}
	for _, name := range c.PullSecrets {
		copies[reference{asPullSecret, name}] = c.copyName(name, "")
	}
	return copies
}

// SecretCopies returns the sorted names of all copies of Secrets that the revision can send to a cluster.
// The hub must keep their data for as long as it may render the revision.
func (c *Content) SecretCopies() []string {
	var copies []string
	for ref, name := range c.copies {
		if ref.use != asConfigMap {
			copies = append(copies, name)
		}
	}
	slices.Sort(copies)
	return copies
}
