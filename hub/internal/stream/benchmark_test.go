package stream

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
)

// samples name the files in testdata. Each is an object as an API server returned it, managed fields included.
var samples = []struct {
	name string
	kind runtime.Object
}{
	{"bundle", &v1alpha1.Bundle{}},
	{"remotecluster", &v1alpha1.RemoteCluster{}},
	{"runner", &unstructured.Unstructured{Object: map[string]any{"apiVersion": v1alpha1.GroupVersion.String(), "kind": "Runner"}}},
}

// replay is a transport that responds to any request with the same watch events, without a network.
type replay string

func (r replay) RoundTrip(*http.Request) (*http.Response, error) {
	header := http.Header{"Content-Type": {runtime.ContentTypeJSON}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(strings.NewReader(string(r)))}, nil
}

func replaying(tb testing.TB, sample string, events int) *rest.Config {
	object, err := os.ReadFile("testdata/" + sample + ".json")
	if err != nil {
		tb.Fatal(err)
	}
	event := fmt.Sprintf(`{"type":"MODIFIED","object":%s}`+"\n", strings.TrimSpace(string(object)))
	return &rest.Config{Host: "http://127.0.0.1", QPS: -1, Transport: replay(strings.Repeat(event, events))}
}

type watchFunc func(context.Context, *rest.Config, runtime.Object) (watch.Interface, error)

func watchWithStream(ctx context.Context, cfg *rest.Config, kind runtime.Object) (watch.Interface, error) {
	client, err := restClientFor(cfg)
	if err != nil {
		return nil, err
	}
	return open(ctx, client.Get().Resource(resourceOf(kind)), kind, metav1.ListOptions{})
}

// watchWithClientGo uses the same clients as controller-runtime's informers.
func watchWithClientGo(ctx context.Context, cfg *rest.Config, kind runtime.Object) (watch.Interface, error) {
	httpClient := &http.Client{Transport: cfg.Transport}
	if _, ok := kind.(runtime.Unstructured); ok {
		client, err := dynamic.NewForConfigAndClient(cfg, httpClient)
		if err != nil {
			return nil, err
		}
		return client.Resource(v1alpha1.GroupVersion.WithResource(resourceOf(kind))).Watch(ctx, metav1.ListOptions{})
	}
	gvk, err := apiutil.GVKForObject(kind, process.Scheme)
	if err != nil {
		return nil, err
	}
	client, err := apiutil.RESTClientForGVK(gvk, false, false, cfg, serializer.NewCodecFactory(process.Scheme), httpClient)
	if err != nil {
		return nil, err
	}
	return client.Get().Resource(resourceOf(kind)).Watch(ctx)
}

// drain watches to the end, and returns the last object.
func drain(tb testing.TB, start watchFunc, cfg *rest.Config, kind runtime.Object, want int) (last runtime.Object) {
	watcher, err := start(tb.Context(), cfg, kind)
	if err != nil {
		tb.Fatal(err)
	}
	defer watcher.Stop()
	got := 0
	for event := range watcher.ResultChan() {
		if last = event.Object; event.Type == watch.Modified {
			got++
		}
	}
	if got != want {
		tb.Fatalf("got %d events, want %d; the last has %v", got, want, last)
	}
	return last
}

func TestBothDecodersReturnTheSameObjects(t *testing.T) {
	for _, sample := range samples {
		cfg := replaying(t, sample.name, 2)
		got, want := drain(t, watchWithStream, cfg, sample.kind, 2), drain(t, watchWithClientGo, cfg, sample.kind, 2)
		if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(metav1.TypeMeta{})); diff != "" {
			t.Errorf("%s (-client-go +stream):\n%s", sample.name, diff)
		}
	}
}

// BenchmarkWatch measures one operation as a watch of 1,000 events.
func BenchmarkWatch(b *testing.B) {
	const events = 1000
	for _, sample := range samples {
		cfg := replaying(b, sample.name, events)
		for _, decoder := range []struct {
			name  string
			watch watchFunc
		}{{"client-go", watchWithClientGo}, {"stream", watchWithStream}} {
			b.Run(sample.name+"/"+decoder.name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					drain(b, decoder.watch, cfg, sample.kind, events)
				}
			})
		}
	}
}
