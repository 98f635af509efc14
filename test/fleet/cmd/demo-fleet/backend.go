package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
)

var exampleImage = regexp.MustCompile(`[\w.]*example\.com/[\w/-]+:[\w.]+`)

func chooseBackEnd(options *fleet.Options) error {
	onKind, err := binaries.OnKind()
	if err != nil {
		return err
	}
	if onKind {
		images, err := exampleImages()
		options.Kind = &fleet.KindOptions{Aliases: images}
		return err
	}
	// A leader exits when it loses its lease, as after a laptop's sleep, and no kubelet is here to restart it.
	alone := []string{"--leader-elect=false"}
	options.HubArgs, options.AgentArgs = alone, alone
	return nil
}

// exampleImages lists the made-up images of the examples that the demo places.
func exampleImages() ([]string, error) {
	files, err := filepath.Glob("examples/*.yaml")
	if err != nil {
		return nil, err
	}
	var images []string
	for _, file := range files {
		manifests, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		images = append(images, exampleImage.FindAllString(string(manifests), -1)...)
	}
	slices.Sort(images)
	return slices.Compact(images), nil
}
