// Package convert turns the manifests of the projects whose kinds Flotilla runs into Flotilla's.
package convert

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
)

// ToFlotilla converts upstream objects in place, and returns them. It checks the fields of every Flotilla object,
// converted or not, and removes what an API server added to exported objects.
func ToFlotilla(documents []*manifest.Document) (converted []*manifest.Document, err error) {
	var errs []error
	for _, d := range documents {
		if err := d.RequireName(); err != nil {
			errs = append(errs, err)
			continue
		}
		if d.IsUpstream() {
			d.SetAPIVersion(v1alpha1.GroupVersion.String())
			converted = append(converted, d)
		} else if isAutoscaler, err := toFleetAutoscaler(d); isAutoscaler {
			converted = append(converted, d)
		} else {
			errs = append(errs, err)
		}
		ours := d.Object.GroupVersionKind().Group == v1alpha1.GroupVersion.Group
		if ours || d.Exported() {
			d.Clean()
		}
		if ours {
			errs = append(errs, d.Check())
		}
	}
	return converted, errors.Join(errs...)
}

// Advice says what the workloads among converted documents need before they can run on spokes.
func Advice(documents []*manifest.Document) (notes []string) {
	for _, d := range documents {
		kind, ok := kinds.Named(d.Object.GetKind())
		if !ok {
			continue
		}
		if version := d.Object.GetAPIVersion(); version != v1alpha1.GroupVersion.String() {
			notes = append(notes, fmt.Sprintf("%s is left as it is: %s isn't the API that Flotilla's %s comes from.", d, version, kind.Name))
			continue
		}
		rev, err := build(kind, d.Object, inputsOf(documents, d.Object.GetNamespace()))
		if missing, ok := errors.AsType[*revision.MissingError](err); ok {
			notes = append(notes, fmt.Sprintf("%s needs %s %s at the hub. Import the two together to have the rest of it checked.", d, missing.Kind, missing.Name))
			continue
		} else if err != nil {
			notes = append(notes, d.Errorf("spec", "the hub would refuse it: %v", err).Error())
			continue
		}
		for _, input := range rev.OnSpoke {
			notes = append(notes, fmt.Sprintf("%s uses %s. Either every spoke has its own, or the hub propagates it once it is labelled there: kubectl label %s %s=true",
				d, input, kubectlName(input, d.Object.GetNamespace()), v1alpha1.LabelPropagate))
		}
	}
	return notes
}

func kubectlName(input, namespace string) string {
	kind, name, _ := strings.Cut(input, "/")
	if namespace != "" {
		name += " -n " + namespace
	}
	return strings.ToLower(kind) + " " + name
}

// build makes a revision without a hub, using the CRD's defaults.
func build(kind kinds.Kind, object *unstructured.Unstructured, inputs revision.Source) (*revision.Revision, error) {
	object = object.DeepCopy()
	object.SetNamespace(cmp.Or(object.GetNamespace(), corev1.NamespaceDefault))
	spec, _ := object.Object["spec"].(map[string]any)
	own := maps.Clone(spec)
	maps.DeleteFunc(own, func(name string, _ any) bool { return !kind.Owns(name) })
	own, err := kind.Admit(own)
	if err != nil {
		return nil, err
	}
	if spec != nil {
		maps.Copy(spec, own)
	}
	w, err := kind.Decode(object)
	if err != nil {
		return nil, err
	}
	return revision.Build(kind, w, inputs, nil)
}

// inputsOf skips objects that don't decode. Applying them will say why.
func inputsOf(documents []*manifest.Document, namespace string) *revision.Objects {
	inputs := &revision.Objects{}
	for _, d := range documents {
		if other := d.Object.GetNamespace(); other != namespace && other != "" && namespace != "" {
			continue
		}
		switch d.Object.GetKind() {
		case "RemoteYtsaurus":
			add(&inputs.RemoteYtsaurus, d.Object)
		case "ConfigMap":
			add(&inputs.ConfigMaps, d.Object)
		case "Secret":
			add(&inputs.Secrets, d.Object)
		}
	}
	return inputs
}

func add[T any](to *map[string]*T, object *unstructured.Unstructured) {
	if *to == nil {
		*to = map[string]*T{}
	}
	if typed := new(T); runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed) == nil {
		(*to)[object.GetName()] = typed
	}
}
