package stream

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const events = `{"type":"ADDED","object":{"spec":{"replicas":3,"Adopt":true}}}
{"type":"DELETED","object":{}}
{"type":"ERROR","object":{"status":"Failure","reason":"Expired","code":410}}
`

func readAll(text string, kind runtime.Object) (all []watch.Event, err error) {
	d := newDecoder(io.NopCloser(strings.NewReader(text)), kind)
	for {
		var e watch.Event
		if e.Type, e.Object, err = d.Decode(); err != nil {
			return all, err
		}
		all = append(all, e)
	}
}

func TestEventsDecodeAsInClientGo(t *testing.T) {
	expired := watch.Event{Type: watch.Error, Object: &metav1.Status{Status: "Failure", Reason: metav1.StatusReasonExpired, Code: 410}}
	for _, tc := range []struct{ kind, added runtime.Object }{
		{&v1alpha1.Bundle{}, &v1alpha1.Bundle{Spec: v1alpha1.BundleSpec{Replicas: 3}}},
		{
			&unstructured.Unstructured{Object: map[string]any{}},
			&unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"replicas": int64(3), "Adopt": true}}},
		},
	} {
		got, err := readAll(events, tc.kind)
		want := []watch.Event{{Type: watch.Added, Object: tc.added}, {Type: watch.Deleted, Object: tc.kind}, expired}
		if diff := cmp.Diff(want, got); diff != "" || !errors.Is(err, io.EOF) {
			t.Errorf("%T ends with %v (-want +got):\n%s", tc.kind, err, diff)
		}
	}
}

// A watcher treats these two errors as the end of a stream, and resumes.
func TestAStreamThatIsCutGivesNoPartOfAnEvent(t *testing.T) {
	for end := range strings.Index(events, "\n") {
		if got, err := readAll(events[:end], &v1alpha1.Bundle{}); len(got) > 0 || !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%q gives %v and %v", events[:end], got, err)
		}
	}
}

func TestAnotherShapeIsAnError(t *testing.T) {
	if _, err := readAll(`{"kind":"Status"}`, &v1alpha1.Bundle{}); err == nil || !strings.Contains(err.Error(), `"kind" where "type" belongs`) {
		t.Errorf("got %v", err)
	}
}
