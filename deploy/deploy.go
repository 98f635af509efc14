// Package deploy embeds the Kustomize bases, so that the plugin installs what kubectl apply -k does.
package deploy

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io"
	"path"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

//go:embed hub logs manifests push spoke
var files embed.FS

// Base is a folder with a kustomization that only lists files.
type Base string

const (
	// Hub is everything that the hub cluster needs.
	Hub Base = "hub"
	// Spoke is everything that a spoke needs, except its credentials.
	Spoke Base = "spoke"
	// Push is the hub's account on a spoke that has no agent.
	Push Base = "push"
	// Manifests is a spoke's opt-in to ManifestWorkloads, for an agent and for push mode alike.
	Manifests Base = "manifests"
	// Logs is a spoke's opt-in to PodQueries, for both too.
	Logs Base = "logs"
)

// Files lists the base's manifests, relative to its folder, in the order to apply them.
func (b Base) Files() ([]string, error) {
	data, err := files.ReadFile(path.Join(string(b), "kustomization.yaml"))
	if err != nil {
		return nil, err
	}
	var kustomization struct {
		APIVersion string   `json:"apiVersion"`
		Kind       string   `json:"kind"`
		Resources  []string `json:"resources"`
	}
	// Strict, because kubectl would apply a patch or a generator here, and the plugin would not.
	if err := yaml.UnmarshalStrict(data, &kustomization); err != nil {
		return nil, fmt.Errorf("reading %s/kustomization.yaml: %w", b, err)
	}
	return kustomization.Resources, nil
}

// Objects returns a fresh copy of the base's objects, in the order to apply them.
func (b Base) Objects() ([]*unstructured.Unstructured, error) {
	names, err := b.Files()
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for _, name := range names {
		inFile, err := b.ObjectsIn(name)
		if err != nil {
			return nil, err
		}
		objects = append(objects, inFile...)
	}
	return objects, nil
}

// ObjectsIn is Objects for one of Files.
func (b Base) ObjectsIn(file string) ([]*unstructured.Unstructured, error) {
	objects, err := read(path.Join(string(b), file))
	if err != nil {
		return nil, fmt.Errorf("reading %s/%s: %w", b, file, err)
	}
	return objects, nil
}

func read(file string) ([]*unstructured.Unstructured, error) {
	data, err := files.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(data))
	for {
		var object *unstructured.Unstructured
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case object != nil:
			objects = append(objects, object)
		}
	}
}
