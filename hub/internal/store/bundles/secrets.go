package bundles

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/kube/secrets"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// copyValue is the propagate label of a Secret that the hub copied for a Bundle. The hub caches only Secrets with that label.
const copyValue = "copy"

func indexSecrets(ctx context.Context, mgr manager.Manager) error {
	return mgr.GetFieldIndexer().IndexField(ctx, &corev1.Secret{}, byBundleName, func(s client.Object) []string {
		if _, ok := WorkloadOfCopy(s); !ok {
			return nil
		}
		return []string{s.GetLabels()[v1alpha1.LabelBundle]}
	})
}

// WorkloadOfCopy returns the workload that a Secret was copied for.
func WorkloadOfCopy(s client.Object) (v1alpha1.WorkloadReference, bool) {
	labels := s.GetLabels()
	_, inClusterNamespace := names.ClusterOf(s.GetNamespace())
	return v1alpha1.WorkloadReference{
		Kind: labels[v1alpha1.LabelKind], Namespace: labels[v1alpha1.LabelNamespace], Name: labels[v1alpha1.LabelName],
	}, (inClusterNamespace || s.GetNamespace() == names.HubNamespace) && labels[v1alpha1.LabelPropagate] == copyValue
}

// PropagateSecrets copies the Secrets that each desired Bundle names into that cluster's namespace. It also
// keeps a copy of the current revision's Secrets in the hub's own namespace. Bundles of an earlier revision
// get their Secrets from those copies.
func (s *Store) PropagateSecrets(ctx context.Context, ref v1alpha1.WorkloadReference, want map[string]engine.DesiredBundle, current []*corev1.Secret) error {
	labels := names.WorkloadLabels(ref)
	labels[v1alpha1.LabelBundle] = names.Bundle(ref)
	labels[v1alpha1.LabelPropagate] = copyValue
	existing, err := s.copiesOf(ctx, ref)
	if err != nil {
		return err
	}

	var copies []*corev1.Secret
	sources := map[string]*corev1.Secret{}
	for i := range existing {
		if c := &existing[i]; c.Namespace == names.HubNamespace {
			sources[c.Name] = c
		}
	}
	for _, source := range current {
		sources[source.Name] = source
		copies = append(copies, secrets.Copy(source, names.HubNamespace, labels))
	}
	for cluster, desired := range want {
		for _, name := range desired.Rendered.Secrets {
			// If someone deleted the source, the agent reports the missing Secret. Failing here would block the fix.
			if source := sources[name]; source != nil {
				copies = append(copies, secrets.Copy(source, names.ClusterNamespace(cluster), labels))
			}
		}
	}
	return forEachParallel(copies, func(c *corev1.Secret) error { return secrets.Put(ctx, s.client, s.uncached, c) })
}

// PruneSecrets deletes the copies that no Bundle in view names. In the hub's own namespace, it deletes
// every copy that isn't listed in keep.
func (s *Store) PruneSecrets(ctx context.Context, view *View, keep ...string) error {
	existing, err := s.copiesOf(ctx, view.Ref)
	if err != nil {
		return err
	}
	return forEachParallel(existing, func(c corev1.Secret) error {
		needed := slices.Contains(keep, c.Name)
		if cluster, inClusterNamespace := names.ClusterOf(c.Namespace); inClusterNamespace {
			b := view.Bundles[cluster]
			needed = view.Fleet.RemoteClusters[cluster] == nil || b != nil && slices.Contains(b.Spec.Secrets, c.Name)
		}
		if needed {
			return nil
		}
		return secrets.Delete(ctx, s.client, &c)
	})
}

func (s *Store) copiesOf(ctx context.Context, ref v1alpha1.WorkloadReference) ([]corev1.Secret, error) {
	var list corev1.SecretList
	err := s.client.List(ctx, &list, client.MatchingFields{byBundleName: names.Bundle(ref)})
	return list.Items, err
}
