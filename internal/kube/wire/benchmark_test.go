package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
)

// samples name the files in testdata. Each is an object as an API server returned it, managed fields included.
var samples = []sample{
	{"bundle", &v1alpha1.Bundle{}, ReadAs[v1alpha1.Bundle]},
	{"remotecluster", &v1alpha1.RemoteCluster{}, ReadAs[v1alpha1.RemoteCluster]},
}

type sample struct {
	name string
	kind runtime.Object
	read Read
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

type watchFunc func(context.Context, *rest.Config, sample) (watch.Interface, error)

func watchWithWire(ctx context.Context, cfg *rest.Config, s sample) (watch.Interface, error) {
	client, err := NewClient(cfg, &http.Client{Transport: cfg.Transport})
	if err != nil {
		return nil, err
	}
	return client.watch(ctx, "", s.name+"s", s.read, metav1.ListOptions{})
}

// watchWithClientGo uses the same client as controller-runtime's informers.
func watchWithClientGo(ctx context.Context, cfg *rest.Config, s sample) (watch.Interface, error) {
	gvk, err := apiutil.GVKForObject(s.kind, process.Scheme)
	if err != nil {
		return nil, err
	}
	client, err := apiutil.RESTClientForGVK(gvk, false, false, cfg, serializer.NewCodecFactory(process.Scheme), &http.Client{Transport: cfg.Transport})
	if err != nil {
		return nil, err
	}
	return client.Get().Resource(s.name + "s").Watch(ctx)
}

// drain watches to the end, and returns the last object.
func drain(tb testing.TB, start watchFunc, cfg *rest.Config, s sample, want int) (last runtime.Object) {
	watcher, err := start(tb.Context(), cfg, s)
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
		got, want := drain(t, watchWithWire, cfg, sample, 2), drain(t, watchWithClientGo, cfg, sample, 2)
		if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(metav1.TypeMeta{})); diff != "" {
			t.Errorf("%s (-client-go +wire):\n%s", sample.name, diff)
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
		}{{"client-go", watchWithClientGo}, {"wire", watchWithWire}} {
			b.Run(sample.name+"/"+decoder.name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					drain(b, decoder.watch, cfg, sample, events)
				}
			})
		}
	}
}

func TestAListIsVisitedItemByItem(t *testing.T) {
	const list = `{"apiVersion":"flotilla.dev/v1alpha1","items":[{"metadata":{"namespace":"a"}},{"metadata":{"namespace":"b"}}],"kind":"BundleList"}`
	for end, want := range map[int]string{len(list): "a b <nil>", len(list) - 1: "a b cut", strings.Index(list, `"b"`): "a cut"} {
		client, err := NewClient(&rest.Config{Host: "http://127.0.0.1"}, &http.Client{Transport: replay(list[:end])})
		if err != nil {
			t.Fatal(err)
		}
		var got string
		if err = client.EachBundle(t.Context(), "w", func(b *v1alpha1.Bundle) { got += b.Namespace + " " }); errors.Is(err, io.ErrUnexpectedEOF) {
			got += "cut"
		} else {
			got += fmt.Sprint(err)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", list[:end], got, want)
		}
	}
}
