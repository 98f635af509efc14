package bundles

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/internal/secrets"
)

// copyValue is the propagate label of a Secret beside a Bundle. The hub caches only Secrets with that label.
const copyValue = "copy"

func indexSecrets(ctx context.Context, mgr manager.Manager) error {
	return mgr.GetFieldIndexer().IndexField(ctx, &corev1.Secret{}, byBundleName, func(s client.Object) []string {
		if _, ok := WorkloadOfCopy(s); !ok {
			return nil
		}
		return []string{s.GetLabels()[v1alpha1.LabelBundle]}
	})
}

// WorkloadOfCopy returns the workload that a Secret beside a Bundle was copied for.
func WorkloadOfCopy(s client.Object) (v1alpha1.WorkloadReference, bool) {
	labels := s.GetLabels()
	_, beside := names.ClusterOf(s.GetNamespace())
	return v1alpha1.WorkloadReference{
		Kind: labels[v1alpha1.LabelKind], Namespace: labels[v1alpha1.LabelNamespace], Name: labels[v1alpha1.LabelName],
	}, beside && labels[v1alpha1.LabelPropagate] == copyValue
}

// SendSecrets puts each of the sources that an order names in that cluster's namespace.
func (s *Store) SendSecrets(ctx context.Context, ref v1alpha1.WorkloadReference, want map[string]Order, sources []*corev1.Secret) error {
	labels := names.WorkloadLabels(ref)
	labels[v1alpha1.LabelBundle] = names.Bundle(ref)
	labels[v1alpha1.LabelPropagate] = copyValue

	var copies []*corev1.Secret
	for cluster, order := range want {
		for _, source := range sources {
			if slices.Contains(order.Rendered.Secrets, source.Name) {
				copies = append(copies, secrets.Copy(source, names.ClusterNamespace(cluster), labels))
			}
		}
	}
	return each(copies, func(c *corev1.Secret) error { return secrets.Put(ctx, s.client, c) })
}

// PruneSecrets deletes the copies that no Bundle in view names.
func (s *Store) PruneSecrets(ctx context.Context, view *View) error {
	var list corev1.SecretList
	if err := s.client.List(ctx, &list, client.MatchingFields{byBundleName: names.Bundle(view.Ref)}); err != nil {
		return err
	}
	return each(list.Items, func(c corev1.Secret) error {
		cluster, _ := names.ClusterOf(c.Namespace)
		if b := view.Bundles[cluster]; view.Fleet[cluster] == nil || b != nil && slices.Contains(b.Spec.Secrets, c.Name) {
			return nil
		}
		return secrets.Delete(ctx, s.client, &c)
	})
}
