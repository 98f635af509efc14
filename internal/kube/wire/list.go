package wire

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// EachBundle visits the Bundles of one name in all namespaces, as they arrive. The whole list is never in memory.
func (c *Client) EachBundle(ctx context.Context, name string, visit func(*v1alpha1.Bundle)) error {
	body, err := c.rest.Get().Resource("bundles").Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", name).String()).Stream(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	var list struct {
		Items []visited `json:"items"`
	}
	return json.UnmarshalRead(body, &list, lenient, json.WithUnmarshalers(json.UnmarshalFromFunc(func(stream *jsontext.Decoder, _ *visited) error {
		b := &v1alpha1.Bundle{}
		err := json.UnmarshalDecode(stream, b)
		if err == nil {
			visit(b)
		}
		return err
	})))
}

// visited stands for an item of a list.
type visited struct{}
