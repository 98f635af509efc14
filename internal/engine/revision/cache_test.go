package revision

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/internal/kinds"
)

func TestSurveysAreRememberedWhileThereIsRoom(t *testing.T) {
	var ran []string
	// There is room for two small entries.
	cache := newSurveyCache(2500, func(c *Content) (findings, error) {
		image, _ := c.Fields["image"].(string)
		ran = append(ran, image)
		switch image {
		case "bad":
			return findings{}, invalid("bad image")
		case "vast":
			return findings{references: sets.New(reference{name: strings.Repeat("x", 2500)})}, nil
		}
		return findings{selector: map[string]string{"image": image}}, nil
	})
	for _, image := range []string{"a", "bad", "bad", "a", "b", "a", "bad", "vast", "vast", "a", "a"} {
		found, err := cache.of(&Content{Fields: kinds.Fields{"image": image}})
		if (err != nil) != (image == "bad") || (len(image) == 1 && found.selector["image"] != image) {
			t.Errorf("%s: got %v, %v", image, found, err)
		}
	}
	if want := []string{"a", "bad", "b", "bad", "vast", "vast", "a"}; !slices.Equal(ran, want) {
		t.Errorf("surveyed %v, want %v", ran, want)
	}
}
