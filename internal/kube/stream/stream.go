// Package stream watches Flotilla's own kinds. client-go scans each JSON event nine times, which is
// most of what a hub's start costs. This scans it twice.
package stream

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/json"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Path returns the path below Flotilla's API group at which a cache watches a kind, such as "bundles".
// It is empty for a kind that is left to client-go, as one that the cache filters by label or field must be.
type Path func(kind runtime.Object) string

// Informers returns a cache's NewInformer. The client must have no timeout.
func Informers(client rest.Interface, pathOf Path) func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer {
	return func(lw toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		if path := pathOf(kind); path != "" {
			lw = &toolscache.ListWatch{
				ListWithContextFunc: toolscache.ToListerWithContext(lw).ListWithContext,
				WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
					return open(ctx, client.Get().AbsPath("/apis", v1alpha1.GroupVersion.String(), path), kind, opts)
				},
			}
		}
		return toolscache.NewSharedIndexInformer(lw, kind, resync, indexers)
	}
}

func open(ctx context.Context, request *rest.Request, kind runtime.Object, opts metav1.ListOptions) (watch.Interface, error) {
	opts.Watch = true
	body, err := request.SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
	if utilnet.IsProbableEOF(err) || utilnet.IsTimeout(err) {
		// The informer then resumes, where an error would make it list again.
		return watch.NewEmptyWatch(), nil
	}
	if err != nil {
		return nil, err
	}
	return watch.NewStreamWatcher(newDecoder(body, kind), apierrors.NewClientErrorReporter(http.StatusInternalServerError, "GET", "ClientWatchDecoding")), nil
}

type decoder struct {
	body io.Closer
	json json.Decoder
	kind runtime.Object
}

func newDecoder(body io.ReadCloser, kind runtime.Object) *decoder {
	return &decoder{body, json.NewDecoderCaseSensitivePreserveInts(body), kind}
}

func (d *decoder) Close() { _ = d.body.Close() }

// Decode relies on an API server writing an event's type before its object.
func (d *decoder) Decode() (watch.EventType, runtime.Object, error) {
	var event watch.EventType
	if err := d.expect("{", "type"); err != nil {
		return "", nil, err
	}
	if err := d.json.Decode(&event); err != nil {
		return "", nil, err
	}
	if err := d.expect("object"); err != nil {
		return "", nil, err
	}
	obj, err := d.object(event)
	if err != nil {
		return "", nil, err
	}
	return event, obj, d.expect("}")
}

func (d *decoder) object(event watch.EventType) (runtime.Object, error) {
	obj := d.kind.DeepCopyObject()
	if event == watch.Error {
		obj = &metav1.Status{}
	}
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return u, d.json.Decode(&u.Object)
	}
	return obj, d.json.Decode(obj)
}

func (d *decoder) expect(tokens ...string) error {
	for _, want := range tokens {
		got, err := d.json.Token()
		if err != nil {
			return err
		}
		if fmt.Sprint(got) != want {
			return fmt.Errorf("a watch event has %.40q where %q belongs", fmt.Sprint(got), want)
		}
	}
	return nil
}
