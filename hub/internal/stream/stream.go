// Package stream decodes the watches of Flotilla's most numerous kinds faster than client-go, which scans
// each JSON event nine times. This package scans an event twice. Decoding is most of the cost of starting
// a large hub. BenchmarkWatch compares the two.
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
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/json"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
)

// NewInformerFunc is the type of a controller-runtime cache's NewInformer option.
type NewInformerFunc = func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer

// Informers returns a NewInformer that watches Bundles, RemoteClusters and workloads with this package's
// decoder. Those watches cover all namespaces and have no selector, so the cache must not filter these kinds.
func Informers(cfg *rest.Config) (NewInformerFunc, error) {
	client, err := restClientFor(cfg)
	if err != nil {
		return nil, err
	}
	return func(lw toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		if resource := resourceOf(kind); resource != "" {
			lw = &toolscache.ListWatch{
				ListWithContextFunc: toolscache.ToListerWithContext(lw).ListWithContext,
				WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
					return open(ctx, client.Get().Resource(resource), kind, opts)
				},
			}
		}
		return toolscache.NewSharedIndexInformer(lw, kind, resync, indexers)
	}, nil
}

// restClientFor returns a client for Flotilla's API group.
func restClientFor(cfg *rest.Config) (*rest.RESTClient, error) {
	cfg = dynamic.ConfigFor(cfg)
	cfg.APIPath, cfg.GroupVersion = "/apis", &v1alpha1.GroupVersion
	// client-go would accept CBOR if that feature were on.
	cfg.AcceptContentTypes = runtime.ContentTypeJSON
	return rest.RESTClientFor(cfg)
}

// resourceOf names the resource of a kind that a hub caches by the thousand. It is empty for any other kind.
func resourceOf(kind runtime.Object) string {
	switch kind := kind.(type) {
	case *v1alpha1.Bundle:
		return "bundles"
	case *v1alpha1.RemoteCluster:
		return "remoteclusters"
	case *unstructured.Unstructured:
		if workload, ok := kinds.Named(kind.GetKind()); ok && workload.GVK() == kind.GroupVersionKind() {
			return workload.Plural
		}
	}
	return ""
}

func open(ctx context.Context, request *rest.Request, kind runtime.Object, opts metav1.ListOptions) (watch.Interface, error) {
	opts.Watch = true
	body, err := request.SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
	if utilnet.IsProbableEOF(err) || utilnet.IsTimeout(err) {
		// After an empty watch the informer resumes. After an error it would list everything again.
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
