// Package edit changes objects at the hub.
package edit

import (
	"cmp"
	"context"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

const defaultTimeout = 30 * time.Second

// Flux removes each field that Git lacks if the name of its manager starts with "kubectl".
const (
	// fieldManager is for edits of what a manifest says. Flux should revert all of such an edit, not a part.
	fieldManager = "kubectl-flotilla"
	// controlManager is for what no manifest says, such as a restart or a pause. Removing those would replace pods.
	controlManager = "flotilla-plugin"
)

// conflictBackoff outlasts a burst of status writes, each of which makes an edit in flight conflict.
var conflictBackoff = wait.Backoff{Steps: 10, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 0.5}

// Hub writes to the hub.
type Hub struct {
	client, noWarnings dynamic.Interface
	manager            string
}

// New applies the config's timeout, or 30 seconds, to each request.
func New(config *rest.Config) (*Hub, error) {
	config = rest.CopyConfig(config)
	config.Timeout, config.QPS = cmp.Or(config.Timeout, defaultTimeout), -1
	c, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	config.WarningHandlerWithContext = rest.NoWarnings{}
	noWarnings, err := dynamic.NewForConfig(config)
	return &Hub{client: c, noWarnings: noWarnings, manager: controlManager}, err
}

// ForManifestFields returns a Hub for changes to fields that belong in a manifest, such as an image.
func (h *Hub) ForManifestFields() *Hub {
	return &Hub{client: h.client, noWarnings: h.noWarnings, manager: fieldManager}
}

// resource returns the client for a resource. It drops warnings about Secrets, because an admission policy may
// quote their data.
func (h *Hub) resource(r schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	if r.Resource == "secrets" {
		return h.noWarnings.Resource(r)
	}
	return h.client.Resource(r)
}

// Get returns the object that q names.
func (h *Hub) Get(ctx context.Context, q read.Query) (*unstructured.Unstructured, error) {
	return h.client.Resource(q.Resource).Namespace(q.Namespace).Get(ctx, q.Name, metav1.GetOptions{})
}

// Change edits the object that q names, and reports whether the object changed. It patches with an optimistic
// lock, and calls change again after a conflict.
func (h *Hub) Change(ctx context.Context, q read.Query, change func(*unstructured.Unstructured) error) (changed bool, err error) {
	return h.patch(ctx, q, metav1.PatchOptions{FieldManager: h.manager}, change)
}

// ChangeStrictly is Change, but fails where the API server would drop a field that it doesn't know. With
// onlyCheck, it is a dry run at the API server.
func (h *Hub) ChangeStrictly(ctx context.Context, q read.Query, onlyCheck bool, change func(*unstructured.Unstructured) error) (changed bool, err error) {
	options := metav1.PatchOptions{FieldManager: h.manager, FieldValidation: metav1.FieldValidationStrict}
	if onlyCheck {
		options.DryRun = dryRun
	}
	return h.patch(ctx, q, options, change)
}

func (h *Hub) patch(ctx context.Context, q read.Query, options metav1.PatchOptions, change func(*unstructured.Unstructured) error) (changed bool, err error) {
	err = retry.RetryOnConflict(conflictBackoff, func() error {
		before, err := h.Get(ctx, q)
		if err != nil {
			return err
		}
		after := before.DeepCopy()
		if err := change(after); err != nil {
			return err
		}
		if changed = !reflect.DeepEqual(before, after); !changed {
			return nil
		}
		patch := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
		data, err := patch.Data(after)
		if err == nil {
			_, err = h.client.Resource(q.Resource).Namespace(q.Namespace).Patch(ctx, q.Name, patch.Type(), data, options)
		}
		return err
	})
	return changed && err == nil, err
}

// Annotate returns a change that sets one annotation.
func Annotate(key, value string) func(*unstructured.Unstructured) error {
	return func(object *unstructured.Unstructured) error {
		return unstructured.SetNestedField(object.Object, value, "metadata", "annotations", key)
	}
}
