package execnodes

import (
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// Images finds the server's image, which all built-in containers run, and those of the user's containers.
func Images(part, _ map[string]any) []render.Image {
	images := render.ImageField(part, serverContainer, "image", "coreImage")
	for _, list := range []string{"sidecars", "initContainers"} {
		items, _ := part[list].([]any)
		for i, item := range items {
			source, _ := item.(string)
			if c, err := parseContainer(source); err == nil && c.Image != "" {
				images = append(images, render.Image{Container: c.Name, Value: c.Image, Set: func(image string) (err error) {
					items[i], err = withImage(source, image)
					return err
				}})
			}
		}
	}
	return images
}

// withImage edits a container that parseContainer accepts. It keeps the comments and the order of the keys.
func withImage(source, image string) (string, error) {
	var document yamlv3.Node
	if err := yamlv3.Unmarshal([]byte(source), &document); err != nil {
		return source, err
	}
	container := document.Content[0]
	value := &yamlv3.Node{}
	for pair := range slices.Chunk(container.Content, 2) {
		if strings.EqualFold(pair[0].Value, "image") {
			value = pair[1]
		}
	}
	if value.IsZero() {
		// The image came from a merge key, which a key of the container's own overrides.
		container.Content = append(container.Content, &yamlv3.Node{Kind: yamlv3.ScalarNode, Value: "image"}, value)
	}
	value.SetString(image)

	var edited strings.Builder
	encoder := yamlv3.NewEncoder(&edited)
	encoder.SetIndent(2)
	err := encoder.Encode(&document)
	return edited.String(), err
}
