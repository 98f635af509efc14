package wire

import (
	"errors"
	"fmt"
	"io"
	"math/rand"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/api/resource"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/json"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/randfill"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
)

const events = `{"type":"ADDED","object":{"spec":{"replicas":3,"Adopt":true}}}
{"type":"DELETED","object":{}}
{"type":"ERROR","object":{"status":"Failure","reason":"Expired","code":410}}
`

func readAll(text string, read Read) (all []watch.Event, err error) {
	d := newDecoder(io.NopCloser(strings.NewReader(text)), read)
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
	got, err := readAll(events, ReadAs[v1alpha1.Bundle])
	want := []watch.Event{
		{Type: watch.Added, Object: &v1alpha1.Bundle{Spec: v1alpha1.BundleSpec{Replicas: 3}}}, {Type: watch.Deleted, Object: &v1alpha1.Bundle{}}, expired,
	}
	if diff := cmp.Diff(want, got); diff != "" || !utilnet.IsProbableEOF(err) {
		t.Errorf("it ends with %v (-want +got):\n%s", err, diff)
	}
}

func TestEveryFieldDecodesAsInClientGo(t *testing.T) {
	for kind, read := range map[runtime.Object]Read{
		&v1alpha1.Bundle{}: ReadAs[v1alpha1.Bundle], &v1alpha1.AppliedBundle{}: ReadAs[v1alpha1.AppliedBundle], &v1alpha1.RemoteCluster{}: ReadAs[v1alpha1.RemoteCluster],
	} {
		filler := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), serializer.NewCodecFactory(process.Scheme)).NilChance(0.2).Funcs(
			func(raw *runtime.RawExtension, c randfill.Continue) {
				raw.Raw = fmt.Appendf(nil, `{"a":"\u003c%d"}`, c.Int())
			},
			func(q *resource.Quantity, c randfill.Continue) {
				*q = *resource.NewMilliQuantity(c.Int63n(1e6), resource.DecimalSI)
			})
		for range 200 {
			sent, want := kind.DeepCopyObject(), kind.DeepCopyObject()
			filler.Fill(sent)
			data, err := json.Marshal(sent)
			if err := errors.Join(err, json.Unmarshal(data, want)); err != nil {
				t.Fatal(err)
			}
			got, err := readAll(`{"type":"ADDED","object":`+string(data)+"}", read)
			if diff := cmp.Diff([]watch.Event{{Type: watch.Added, Object: want}}, got); diff != "" {
				t.Fatalf("it ends with %v (-want +got):\n%s", err, diff)
			}
		}
	}
}

// A watcher resumes after a probable EOF, and lists everything again after another error.
func TestAStreamThatIsCutGivesNoPartOfAnEvent(t *testing.T) {
	for end := range strings.Index(events, "\n") {
		if got, err := readAll(events[:end], ReadAs[v1alpha1.Bundle]); len(got) > 0 || !utilnet.IsProbableEOF(err) {
			t.Errorf("%q gives %v and %v", events[:end], got, err)
		}
	}
}

func TestAnotherShapeIsAnError(t *testing.T) {
	if _, err := readAll(`{"kind":"Status"}`, ReadAs[v1alpha1.Bundle]); err == nil || !strings.Contains(err.Error(), `"kind" where "type" belongs`) {
		t.Errorf("got %v", err)
	}
}
