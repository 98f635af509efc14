package manifests

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// Images finds the images in the pod templates of the built-in kinds.
func Images(part, spec map[string]any) (images []render.Image) {
	objects, _ := part["objects"].(map[string]any)
	// A patch doesn't repeat an object's kind.
	whole, _ := spec["objects"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		original, _ := whole[key].(map[string]any)
		path, makesPods := protocol.PodTemplatePath((&unstructured.Unstructured{Object: original}).GroupVersionKind().GroupKind())
		if !makesPods {
			continue
		}
		for _, image := range render.ContainerImages(objects, slices.Concat([]string{key}, path, []string{"spec"})...) {
			image.Object = key
			images = append(images, image)
		}
	}
	return images
}
