// Package install puts Flotilla on a hub, joins spokes to it, and undoes both. The plugin, the demo
// and the tests all go through it.
//
// Every function is safe to repeat, and gives up at its context's deadline, or after DefaultTimeout
// if there is none.
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// DefaultTimeout bounds a call whose context has no deadline.
const DefaultTimeout = 3 * time.Minute

const (
	fieldManager = "kubectl-flotilla"
	// requestTimeout also ends watches, so a watch on a dead connection is replaced.
	requestTimeout = 30 * time.Second
	explainTimeout = 10 * time.Second
	rewatchDelay   = time.Second
	pollInterval   = 500 * time.Millisecond
)

// atHub adds to an error that it comes from the hub, unless the error already says so.
func atHub(err error) error {
	if errors.Is(err, read.ErrNotInstalled) {
		return err
	}
	return fmt.Errorf("at the hub: %w", err)
}

var remoteClusters = v1alpha1.GroupVersion.WithResource("remoteclusters")

// cluster has the clients for a hub or a spoke. It avoids a RESTMapper, whose discovery calls ignore contexts.
type cluster struct {
	kubernetes.Interface
	dynamic dynamic.Interface
}

func connect(config *rest.Config) (cluster, error) {
	config = rest.CopyConfig(config)
	config.Timeout = cmp.Or(config.Timeout, requestTimeout)
	// Requests go one at a time, so throttling them would only add delay.
	config.QPS = -1
	typed, err := kubernetes.NewForConfig(config)
	if err != nil {
		return cluster{}, err
	}
	untyped, err := dynamic.NewForConfig(config)
	return cluster{Interface: typed, dynamic: untyped}, err
}

// clusterID is the UID of kube-system, which identifies a cluster at any address.
func (c cluster) clusterID(ctx context.Context) (string, error) {
	namespace, err := c.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return string(namespace.UID), nil
}

func withDefaultTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, DefaultTimeout)
}

// afterDeadline allows a little more time, to find out why a wait timed out.
func afterDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), explainTimeout)
}

// await watches one object, which need not exist yet, until done accepts it.
func await[T any](ctx context.Context, resource dynamic.ResourceInterface, name string, done func(*T) bool) error {
	// With no resource version, a watch starts with the object as it is now.
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
	return wait.PollUntilContextCancel(ctx, rewatchDelay, true, func(ctx context.Context) (bool, error) {
		watcher, err := resource.Watch(ctx, options)
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err) {
			return false, err
		}
		if err != nil {
			return false, nil //nolint:nilerr // The server may be back before the deadline.
		}
		defer watcher.Stop()
		for event := range watcher.ResultChan() {
			content, ok := event.Object.(runtime.Unstructured)
			if !ok || (event.Type != watch.Added && event.Type != watch.Modified) {
				continue
			}
			object, err := decode[T](content)
			if err != nil {
				return false, err
			}
			if done(object) {
				return true, nil
			}
		}
		return false, nil
	})
}

// awaitNone polls until left lists nothing. At the deadline, its error names what was left.
func awaitNone(ctx context.Context, left func(context.Context) ([]string, error)) error {
	var last []string
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		now, err := left(ctx)
		if err == nil {
			last = now
		}
		return len(now) == 0, err
	})
	if errors.Is(err, context.DeadlineExceeded) && len(last) > 0 {
		return notReady("timed out waiting for %s", text.List(last))
	}
	return err
}

func decode[T any](content runtime.Unstructured) (*T, error) {
	object := new(T)
	return object, runtime.DefaultUnstructuredConverter.FromUnstructured(content.UnstructuredContent(), object)
}

// progressf reports a step. A failed write must not stop an installation halfway.
func progressf(progress io.Writer, format string, args ...any) {
	if progress != nil {
		_, _ = fmt.Fprintf(progress, format+"\n", args...)
	}
}
