package render

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// Image is a place in a spec, or in an override's patch, that names a container's image.
type Image struct {
	// Object is the key of a ManifestWorkload's object. It is empty for other kinds.
	Object string
	// Alias is another name for Container, or empty.
	Container, Alias string
	Value            string
	// Set edits the spec or the patch in place.
	Set func(image string) error
}

// ImageFinder lists the images in part, which is either spec itself or the patch of one of its overrides. Both are decoded JSON.
type ImageFinder func(part, spec map[string]any) []Image

// ImageField returns the image in the first of those fields that is set, if any is.
func ImageField(parent map[string]any, container string, fields ...string) []Image {
	for _, name := range fields {
		if value, _ := parent[name].(string); value != "" {
			return []Image{{Container: container, Value: value, Set: func(image string) error {
				parent[name] = image
				return nil
			}}}
		}
	}
	return nil
}

// ContainerImages lists the images of the pod spec at a path below root.
func ContainerImages(root map[string]any, path ...string) (images []Image) {
	value, _, _ := unstructured.NestedFieldNoCopy(root, path...)
	pod, _ := value.(map[string]any)
	for _, list := range []string{"containers", "initContainers"} {
		items, _ := pod[list].([]any)
		for _, item := range items {
			container, _ := item.(map[string]any)
			name, _ := container["name"].(string)
			images = append(images, ImageField(container, name, "image")...)
		}
	}
	return images
}
