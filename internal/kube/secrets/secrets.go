// Package secrets keeps Flotilla's own copies of propagated Secrets: beside a Bundle at the hub,
// and beside an AppliedBundle on a spoke.
package secrets

import (
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Copy returns source's name, type and data in another namespace.
func Copy(source *corev1.Secret, namespace string, copyLabels map[string]string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: source.Name, Labels: maps.Clone(copyLabels)},
		Type:       source.Type,
		Data:       source.DeepCopy().Data,
	}
}

// Put stores a copy, and writes only if it differs. It restores lost labels, but never overwrites another
// Bundle's copy or someone else's Secret.
func Put(ctx context.Context, c client.Client, uncached client.Reader, want *corev1.Secret) error {
	err := put(ctx, c, c, want.DeepCopy())
	if apierrors.IsAlreadyExists(err) {
		// Either the cache is behind, or the copy has lost the label that the cache selects.
		err = put(ctx, c, uncached, want.DeepCopy())
	}
	if err != nil {
		return fmt.Errorf("storing Secret %s/%s: %w", want.Namespace, want.Name, Redact(err))
	}
	return nil
}

func put(ctx context.Context, c client.Client, from client.Reader, want *corev1.Secret) error {
	var have corev1.Secret
	err := from.Get(ctx, client.ObjectKeyFromObject(want), &have)
	bundle, sameData := have.Labels[v1alpha1.LabelBundle], equality.Semantic.DeepEqual(have.Data, want.Data)
	switch {
	case apierrors.IsNotFound(err):
		return c.Create(ctx, want)
	case err != nil:
		return err
	case bundle == "" && (!sameData || have.Type != want.Type):
		return fmt.Errorf("a different Secret has that name, without the label %s: delete it", v1alpha1.LabelBundle)
	case bundle != "" && bundle != want.Labels[v1alpha1.LabelBundle]:
		return fmt.Errorf("it belongs to Bundle %s", bundle)
	case have.Type != want.Type:
		// A Secret's type can't be changed.
		if err := Delete(ctx, c, &have); err != nil {
			return err
		}
		return c.Create(ctx, want)
	case !sameData || !names.HasLabels(have.Labels, want.Labels):
		have.Data, have.Labels = want.Data, labels.Merge(have.Labels, want.Labels)
		return c.Update(ctx, &have)
	default:
		return nil
	}
}

// Redact keeps only the code and reason of an API error, since an admission policy may quote the Secret in the message.
func Redact(err error) error {
	statusErr, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return err
	}
	code, reason := statusErr.ErrStatus.Code, statusErr.ErrStatus.Reason
	return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Reason: reason, Message: fmt.Sprintf("the API server refuses it: %d %s", code, reason)}}
}

// Delete deletes a copy, unless it has been replaced since it was read.
func Delete(ctx context.Context, c client.Client, s *corev1.Secret) error {
	if err := c.Delete(ctx, s, client.Preconditions{UID: &s.UID}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting Secret %s/%s: %w", s.Namespace, s.Name, Redact(err))
	}
	return nil
}
