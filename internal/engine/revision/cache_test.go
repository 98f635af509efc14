package revision

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/internal/kinds"
)

func TestDryRunsAreCachedUpToTheSizeLimit(t *testing.T) {
	var ran []string
	// Two small entries fit.
	cache := newDryRunCache(2500, func(c *Content) (dryRunResult, error) {
		image, _ := c.Fields["image"].(string)
		ran = append(ran, image)
		switch image {
		case "bad":
			return dryRunResult{}, invalid("bad image")
		case "huge":
			return dryRunResult{references: sets.New(reference{name: strings.Repeat("x", 2500)})}, nil
		}
		return dryRunResult{selector: map[string]string{"image": image}}, nil
	})
	for _, image := range []string{"a", "bad", "bad", "a", "b", "a", "bad", "huge", "huge", "a", "a"} {
		found, err := cache.get(&Content{Fields: kinds.Fields{"image": image}})
		if (err != nil) != (image == "bad") || (len(image) == 1 && found.selector["image"] != image) {
			t.Errorf("%s: got %v, %v", image, found, err)
		}
	}
	if want := []string{"a", "bad", "b", "bad", "huge", "huge"}; !slices.Equal(ran, want) {
		t.Errorf("ran %v, want %v", ran, want)
	}
}
