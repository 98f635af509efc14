package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

// lenient accepts what client-go does. One object that didn't decode would stall an informer.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Read decodes the next value of a stream into a new object.
type Read func(*jsontext.Decoder) (runtime.Object, error)

// ReadAs is the Read of an API type.
func ReadAs[T any, P interface {
	*T
	runtime.Object
}](stream *jsontext.Decoder) (runtime.Object, error) {
	obj := P(new(T))
	return obj, json.UnmarshalDecode(stream, obj)
}

// Watching returns lw with its watch replaced by one that scans each event once. The watch has no selector, so
// lw must have none. An empty namespace stands for all.
func (c *Client) Watching(lw toolscache.ListerWatcher, namespace, resource string, read Read) toolscache.ListerWatcher {
	return &toolscache.ListWatch{
		ListWithContextFunc: toolscache.ToListerWithContext(lw).ListWithContext,
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			return c.watch(ctx, namespace, resource, read, opts)
		},
	}
}

func (c *Client) watch(ctx context.Context, namespace, resource string, read Read, opts metav1.ListOptions) (watch.Interface, error) {
	opts.Watch = true
	body, err := c.rest.Get().NamespaceIfScoped(namespace, namespace != "").Resource(resource).
		SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
	if utilnet.IsProbableEOF(err) || utilnet.IsTimeout(err) {
		// After an empty watch the informer resumes. After an error it would list everything again.
		return watch.NewEmptyWatch(), nil
	}
	if err != nil {
		return nil, err
	}
	return watch.NewStreamWatcher(newDecoder(body, read), apierrors.NewClientErrorReporter(http.StatusInternalServerError, "GET", "ClientWatchDecoding")), nil
}

type decoder struct {
	body   io.Closer
	stream *jsontext.Decoder
	read   Read
}

func newDecoder(body io.ReadCloser, read Read) *decoder {
	return &decoder{body, jsontext.NewDecoder(body, lenient), read}
}

func (d *decoder) Close() { _ = d.body.Close() }

func (d *decoder) Decode() (watch.EventType, runtime.Object, error) {
	event, obj, err := d.next()
	if errors.Is(err, io.ErrUnexpectedEOF) {
		// A watcher resumes only after this very error.
		err = io.ErrUnexpectedEOF
	}
	return event, obj, err
}

// next relies on an API server writing an event's type before its object.
func (d *decoder) next() (event watch.EventType, obj runtime.Object, err error) {
	if err := d.expect("{", "type"); err != nil {
		return "", nil, err
	}
	if err := json.UnmarshalDecode(d.stream, &event); err != nil {
		return "", nil, err
	}
	if err := d.expect("object"); err != nil {
		return "", nil, err
	}
	read := d.read
	if event == watch.Error {
		read = ReadAs[metav1.Status]
	}
	if obj, err = read(d.stream); err != nil {
		return "", nil, err
	}
	return event, obj, d.expect("}")
}

func (d *decoder) expect(tokens ...string) error {
	for _, want := range tokens {
		got, err := d.stream.ReadToken()
		if err != nil {
			return err
		}
		if got.String() != want {
			return fmt.Errorf("a watch event has %.40q where %q belongs", got.String(), want)
		}
	}
	return nil
}
