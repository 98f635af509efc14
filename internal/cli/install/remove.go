package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// delete deletes the objects in reverse order, and doesn't wait.
func (c cluster) delete(ctx context.Context, objects []*unstructured.Unstructured) error {
	for _, o := range slices.Backward(objects) {
		err := c.dynamic.Resource(resourceOf(o)).Namespace(o.GetNamespace()).Delete(ctx, o.GetName(), metav1.DeleteOptions{})
		// Deleting a namespace that is already terminating may return a conflict.
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("deleting %s %s: %w", o.GetKind(), o.GetName(), err)
		}
	}
	return nil
}

// existing names the objects that still exist.
func (c cluster) existing(ctx context.Context, objects []*unstructured.Unstructured) ([]string, error) {
	var left []string
	for _, o := range objects {
		_, err := c.dynamic.Resource(resourceOf(o)).Namespace(o.GetNamespace()).Get(ctx, o.GetName(), metav1.GetOptions{})
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if err == nil {
			left = append(left, strings.ToLower(o.GetKind())+"/"+o.GetName())
		}
	}
	return left, nil
}

// remove deletes the objects and waits until they are gone.
func (c cluster) remove(ctx context.Context, objects []*unstructured.Unstructured) error {
	if err := c.delete(ctx, objects); err != nil {
		return err
	}
	err := awaitNone(ctx, func(ctx context.Context) ([]string, error) { return c.existing(ctx, objects) })
	if err != nil {
		return fmt.Errorf("deleting: %w", err)
	}
	return nil
}

func ofKind(objects []*unstructured.Unstructured, kinds ...string) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(objects), func(o *unstructured.Unstructured) bool { return !slices.Contains(kinds, o.GetKind()) })
}
