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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Copy returns source's name, type and data in another namespace.
func Copy(source *corev1.Secret, namespace string, labels map[string]string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: source.Name, Labels: maps.Clone(labels)},
		Type:       source.Type,
		Data:       source.DeepCopy().Data,
	}
}

// Put stores a copy, and writes only if it differs. It never overwrites another Bundle's copy.
func Put(ctx context.Context, c client.Client, want *corev1.Secret) error {
	var have corev1.Secret
	err := c.Get(ctx, client.ObjectKeyFromObject(want), &have)
	switch {
	case apierrors.IsNotFound(err):
		err = c.Create(ctx, want)
	case err != nil:
	case have.Labels[v1alpha1.LabelBundle] != want.Labels[v1alpha1.LabelBundle]:
		err = fmt.Errorf("it belongs to Bundle %s", have.Labels[v1alpha1.LabelBundle])
	case have.Type != want.Type:
		// A Secret's type can't be changed.
		if err = Delete(ctx, c, &have); err == nil {
			err = c.Create(ctx, want)
		}
	case !equality.Semantic.DeepEqual(have.Data, want.Data):
		have.Data = want.Data
		err = c.Update(ctx, &have)
	}
	if err != nil {
		return fmt.Errorf("storing Secret %s/%s: %w", want.Namespace, want.Name, Redact(err))
	}
	return nil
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
