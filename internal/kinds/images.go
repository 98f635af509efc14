package kinds

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// AllContainers stands for every container that an ImageRequest doesn't name.
const AllContainers = "*"

// ImageRequest asks for new images.
type ImageRequest struct {
	// Images has the new images, by container name.
	Images map[string]string
	// Objects, unless empty, limits the request to those keys of a ManifestWorkload's objects.
	Objects []string
	// InOverrides also replaces the images that overrides set.
	InOverrides bool
}

// Image is a container's image in a workload.
type Image struct {
	render.Image
	// Override is the path of the override that sets the image, or empty for the spec's own image.
	Override string
}

// String names the container, and where it is.
func (i Image) String() string {
	name := i.Container
	if i.Object != "" {
		name += " of " + i.Object
	}
	if i.Override != "" {
		name += " in " + i.Override
	}
	return name
}

// ImageChange is an image that differs from the requested one.
type ImageChange struct {
	Image
	To string
}

// Images lists a workload's images, followed by those of its overrides.
func (k Kind) Images(workload *unstructured.Unstructured) (images []Image) {
	if k.images == nil {
		return nil
	}
	spec, _ := workload.Object["spec"].(map[string]any)
	add := func(part map[string]any, override string) {
		for _, image := range k.images(part, spec) {
			images = append(images, Image{image, override})
		}
	}
	add(spec, "")
	overrides, _ := spec["overrides"].([]any)
	for i, item := range overrides {
		override, _ := item.(map[string]any)
		patch, _ := override["patch"].(map[string]any)
		add(patch, specPath.Child("overrides").Index(i).String())
	}
	return images
}

// SetImages edits a workload. It returns what it changed, and the overrides' images that it left although they differ.
func (k Kind) SetImages(workload *unstructured.Unstructured, req ImageRequest) (changed, left []ImageChange, err error) {
	images, err := inObjects(k.Images(workload), req.Objects)
	if err != nil {
		return nil, nil, err
	}
	wanted := make([]string, len(images))
	// AllContainers sorts first, so a container's own name overrides it.
	for _, name := range slices.Sorted(maps.Keys(req.Images)) {
		var matched []Image
		for i, image := range images {
			if name == AllContainers || name == image.Container || name == image.Alias {
				matched, wanted[i] = append(matched, image), req.Images[name]
			}
		}
		if err := req.checkMatches(name, matched, images); err != nil {
			return nil, nil, err
		}
	}
	for i, image := range images {
		switch change := (ImageChange{image, wanted[i]}); {
		case change.To == "" || change.To == image.Value:
		case image.Override != "" && !req.InOverrides:
			left = append(left, change)
		default:
			if err := image.Set(change.To); err != nil {
				return nil, nil, fmt.Errorf("container %s: %w", image, err)
			}
			changed = append(changed, change)
		}
	}
	return changed, left, nil
}

func inObjects(images []Image, keys []string) ([]Image, error) {
	known := ObjectKeys(images)
	for _, key := range keys {
		if len(known) == 0 {
			return nil, fmt.Errorf("it has no object %q: --object is for a ManifestWorkload that has pod templates", key)
		}
		if !slices.Contains(known, key) {
			return nil, fmt.Errorf("it has no object %q with containers: use one of %s", key, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(images, func(i Image) bool { return len(keys) > 0 && !slices.Contains(keys, i.Object) }), nil
}

// checkMatches refuses a name that would change nothing, or maybe more than the user meant.
func (r ImageRequest) checkMatches(name string, matched, all []Image) error {
	switch objects := ObjectKeys(matched); {
	case len(all) == 0:
		return fmt.Errorf("it has no container %q, nor any other", name)
	case len(matched) == 0:
		return fmt.Errorf("it has no container %q: use one of %s", name, strings.Join(ContainerNames(all), ", "))
	case len(objects) > 1 && len(r.Objects) == 0:
		return fmt.Errorf("%q matches containers of %s: choose one or more with --object", name, strings.Join(objects, ", "))
	case matched[0].Override != "" && !r.InOverrides:
		return fmt.Errorf("only %s has container %q: to edit it there, add --include-overrides", matched[0].Override, name)
	default:
		return nil
	}
}

// ContainerNames returns the sorted names of the images' containers.
func ContainerNames(images []Image) []string {
	return distinctOf(images, func(i Image) string { return i.Container })
}

// ObjectKeys returns the sorted keys of the objects that the images are in.
func ObjectKeys(images []Image) []string {
	return distinctOf(images, func(i Image) string { return i.Object })
}

func distinctOf(images []Image, field func(Image) string) []string {
	values := make([]string, len(images))
	for i, image := range images {
		values[i] = field(image)
	}
	return distinct(values)
}
