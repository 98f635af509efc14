// Package wire watches and writes Flotilla's most numerous kinds with less work than client-go. That scans each
// JSON event nine times, and decodes the whole object that a write returns. Decoding is most of the cost of starting
// a large hub. BenchmarkWatch compares the two.
package wire

import (
	"context"
	"encoding/json"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Client is for Flotilla's API group.
type Client struct{ rest *rest.RESTClient }

// NewClient returns a Client that sends its requests through httpClient.
func NewClient(cfg *rest.Config, httpClient *http.Client) (*Client, error) {
	cfg = dynamic.ConfigFor(cfg)
	cfg.APIPath, cfg.GroupVersion = "/apis", &v1alpha1.GroupVersion
	// client-go would accept CBOR if that feature were on.
	cfg.AcceptContentTypes, cfg.ContentType = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	restClient, err := rest.RESTClientForConfigAndClient(cfg, httpClient)
	return &Client{restClient}, err
}

// PutBundle creates b, or updates it if it has a resource version. It changes only b's type and metadata,
// so the spec may share memory with a cache.
func (c *Client) PutBundle(ctx context.Context, b *v1alpha1.Bundle) error {
	return c.put(ctx, "Bundle", "bundles", b, &b.ObjectMeta)
}

// PutAppliedBundle is PutBundle for a spoke's copy.
func (c *Client) PutAppliedBundle(ctx context.Context, a *v1alpha1.AppliedBundle) error {
	return c.put(ctx, "AppliedBundle", "appliedbundles", a, &a.ObjectMeta)
}

func (c *Client) put(ctx context.Context, kind, resource string, obj client.Object, metadata *metav1.ObjectMeta) error {
	obj.GetObjectKind().SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	body, err := json.Marshal(obj)
	if err != nil {
		return err
	}
	request := c.rest.Post()
	if obj.GetResourceVersion() != "" {
		request = c.rest.Put().Name(obj.GetName())
	}
	result := request.Namespace(obj.GetNamespace()).Resource(resource).
		SetHeader("Accept", runtime.ContentTypeJSON+";as=PartialObjectMetadata;g=meta.k8s.io;v=v1").
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx)
	// Unlike Raw, Error has the API server's own message.
	if err := result.Error(); err != nil {
		return err
	}
	response, _ := result.Raw()
	var written metav1.PartialObjectMetadata
	if err := json.Unmarshal(response, &written); err != nil {
		return err
	}
	written.ManagedFields = nil
	*metadata = written.ObjectMeta
	return nil
}
