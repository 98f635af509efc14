// Package stream watches the kinds that a hub holds by the ten thousand. client-go scans each JSON
// event nine times, which is most of what a hub's start costs. This scans it twice.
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
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/json"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
)

// Source makes informers on one API server.
type Source struct{ client rest.Interface }

// NewSource connects on first use.
func NewSource(cfg *rest.Config) (*Source, error) {
	httpClient, err := rest.HTTPClientFor(cfg)
	if err != nil {
		return nil, err
	}
	// Given its HTTP client, it sets no timeout that would end a watch.
	raw, err := discovery.NewDiscoveryClientForConfigAndClient(cfg, httpClient)
	if err != nil {
		return nil, err
	}
	return &Source{raw.RESTClient()}, nil
}

// NewInformer is a cache's option of that name. That cache must not filter Bundles or workloads.
func (s *Source) NewInformer(lw toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	if resource := resourceOf(kind); resource != "" {
		lw = &toolscache.ListWatch{
			ListWithContextFunc: toolscache.ToListerWithContext(lw).ListWithContext,
			WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
				return s.watch(ctx, resource, kind, opts)
			},
		}
	}
	return toolscache.NewSharedIndexInformer(lw, kind, resync, indexers)
}

func resourceOf(kind runtime.Object) string {
	switch kind := kind.(type) {
	case *v1alpha1.Bundle:
		return "bundles"
	case *unstructured.Unstructured:
		if workload, ok := kinds.Named(kind.GetKind()); ok && workload.GVK() == kind.GroupVersionKind() {
			return workload.Plural
		}
	}
	return ""
}

func (s *Source) watch(ctx context.Context, resource string, kind runtime.Object, opts metav1.ListOptions) (watch.Interface, error) {
	opts.Watch = true
	body, err := s.client.Get().AbsPath("/apis", v1alpha1.GroupVersion.String(), resource).
		SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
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
