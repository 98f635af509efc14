// Package wrap turns plain manifests, such as a Helm chart's output, into a ManifestWorkload, its Secrets
// and its autoscaler. It is pure. Its notes and errors never quote a Secret's data.
package wrap

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/jsonsize"
	"github.com/flotilla-fleet/flotilla/internal/kinds/manifests"
	"github.com/flotilla-fleet/flotilla/internal/kinds/schema"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// Options are the command's flags. Only Name is required.
type Options struct {
	Name string
	// Namespace replaces the input's namespace.
	Namespace string
	// Divide is KIND/NAME as kubectl takes it, or DivideNone.
	Divide  string
	Volumes v1alpha1.VolumePolicy
	Hooks   HookPolicy
}

// Validate finds the mistakes that don't depend on the input.
func (o Options) Validate() error {
	switch {
	case len(validation.IsDNS1123Subdomain(o.Name)) > 0 || len(o.Name) > validation.LabelValueMaxLength:
		return fmt.Errorf("invalid name %q: use up to 63 lower-case letters, digits and hyphens", o.Name)
	case o.Namespace != "" && len(validation.IsDNS1123Label(o.Namespace)) > 0:
		return fmt.Errorf("invalid namespace %q: use lower-case letters, digits and hyphens", o.Namespace)
	case o.Volumes != "" && o.Volumes != v1alpha1.VolumesPinned && o.Volumes != v1alpha1.VolumesDisposable:
		return fmt.Errorf("invalid --volumes %q: use Pinned or Disposable", o.Volumes)
	case o.Hooks != "" && o.Hooks != HooksDrop && o.Hooks != HooksEachCluster:
		return fmt.Errorf("invalid --hooks %q: use drop or each-cluster", o.Hooks)
	case o.Divide != "" && o.Divide != DivideNone && divideKey(o.Divide) == "":
		return fmt.Errorf("invalid --divide %q: use deployment/NAME, statefulset/NAME or none", o.Divide)
	default:
		return names.CheckNamespace(o.Namespace)
	}
}

// Result has the objects to apply at the hub.
type Result struct {
	// Secrets are applied first, so that the workload never lacks them.
	Secrets  []*unstructured.Unstructured
	Workload *v1alpha1.ManifestWorkload
	// Autoscaler is the workload's FleetAutoscaler, or nil.
	Autoscaler *unstructured.Unstructured
	// Notes say what was left out or changed, and what is left to do.
	Notes []string
	// Warnings name the fields that still mention the namespace that Options.Namespace replaced.
	Warnings []string
}

// wrapper has the documents that are still to be wrapped, and the result so far.
type wrapper struct {
	options   Options
	crd       *schema.Schema
	documents []*manifest.Document
	// fromCluster is true if the input was exported, so that its pods may be running.
	fromCluster bool
	Result
}

// Wrap modifies the documents' objects. It fails if the hub would refuse the workload.
func Wrap(documents []*manifest.Document, options Options) (*Result, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	crd, err := schema.For(v1alpha1.ManifestWorkloadKind)
	if err != nil {
		return nil, err
	}
	w := &wrapper{options: options, crd: crd, documents: slices.Clone(documents)}
	w.Workload = &v1alpha1.ManifestWorkload{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.ManifestWorkloadKind},
		ObjectMeta: metav1.ObjectMeta{Name: options.Name},
		Spec:       v1alpha1.ManifestWorkloadSpec{Volumes: options.Volumes},
	}
	w.fromCluster = slices.ContainsFunc(documents, (*manifest.Document).Exported)
	for _, step := range []func() error{
		// 1. Leave out what mustn't reach a spoke.
		w.fixNames,
		w.applyHookPolicy,
		w.dropGeneratedObjects,
		w.dropAssignedFields,
		// 2. Put everything in one namespace, which may reveal duplicates.
		w.setNamespace,
		w.dropDuplicates,
		// 3. Fill in the workload's spec.
		w.divide,
		w.convertAutoscaler,
		w.extractSecrets,
		w.setObjects,
		// 4. Say what is left to do.
		w.noteMissingSecrets,
		w.noteSize,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if wide := w.matching(isClusterScoped); len(wide) > 0 {
		w.notef("Each spoke's owner must grant the rights for cluster-scoped objects: %s. Until then, the workload reports Forbidden and says how.", list(wide))
	}
	if w.fromCluster {
		w.notef("If these objects still run on a spoke, set spec.placement and spec.replicas so that it keeps its share. Then take them over: kubectl annotate manifestworkload %s %s=true",
			w.kubectlName(), v1alpha1.AnnotationAdopt)
	}
	return &w.Result, nil
}

// Objects returns the Secrets, the workload and its autoscaler, as they are to be printed.
func (r *Result) Objects() ([]map[string]any, error) {
	var all []map[string]any
	for _, secret := range r.Secrets {
		all = append(all, secret.Object)
	}
	workload, err := runtime.DefaultUnstructuredConverter.ToUnstructured(r.Workload)
	all = append(all, workload)
	if r.Autoscaler != nil {
		all = append(all, r.Autoscaler.Object)
	}
	return all, err
}

// fixNames names an object that has only a generateName after that prefix, because a workload must find its objects again.
func (w *wrapper) fixNames() error {
	for _, d := range w.documents {
		if prefix := strings.TrimRight(d.Object.GetGenerateName(), "-."); prefix != "" && d.Object.GetName() == "" {
			d.Object.SetName(prefix)
			d.Object.SetGenerateName("")
			w.notef("%s is named after its generateName, because every object needs a fixed name.", keyOf(d))
		}
		if err := d.RequireName(); err != nil {
			return err
		}
	}
	return nil
}

// dropDuplicates accepts an object that is given twice, as subcharts do, only if both copies are equal.
func (w *wrapper) dropDuplicates() error {
	first := map[string]*manifest.Document{}
	for _, d := range w.documents {
		earlier, seen := first[keyOf(d)]
		if !seen {
			first[keyOf(d)] = d
		} else if !reflect.DeepEqual(earlier.Object, d.Object) {
			return d.Errorf("metadata.name", "%s has a different object of this kind and name; keep one of them", earlier.Place("metadata.name"))
		}
	}
	w.drop("the input has another, identical copy", func(d *manifest.Document) bool { return first[keyOf(d)] != d })
	return nil
}

func (w *wrapper) setObjects() error {
	if len(w.documents) == 0 {
		return errors.New(strings.Join(append([]string{"the input has no object to wrap, and a workload needs one besides its Secrets"}, w.Notes...), "\n"))
	}
	w.Workload.Spec.Objects = map[string]runtime.RawExtension{}
	for _, d := range w.documents {
		raw, err := json.Marshal(d.Object.Object)
		if err != nil {
			return d.Errorf("", "%v", err)
		}
		w.Workload.Spec.Objects[keyOf(d)] = runtime.RawExtension{Raw: raw}
	}
	return w.explain(manifests.Check(w.Workload))
}

// explain adds a helpful flag, or the place in the input, to an error of the hub's validation.
func (w *wrapper) explain(err error) error {
	if err == nil {
		return nil
	}
	fieldErr, ok := errors.AsType[*field.Error](err)
	switch {
	case !ok, fieldErr.Field == "spec.objects":
		return fmt.Errorf("%w\nSplit the input among several workloads", err)
	case fieldErr.Field == "spec.volumes" && w.options.Volumes == "":
		return fmt.Errorf("%w\nGive --volumes Pinned or --volumes Disposable", err)
	case fieldErr.Field == "spec.volumes":
		return fmt.Errorf("%w\nIf the data may be lost, give --volumes Disposable instead", err)
	}
	for _, d := range w.documents {
		if within, found := strings.CutPrefix(fieldErr.Field, "spec.objects["+text.Line(keyOf(d), 128)+"]"); found {
			return fmt.Errorf("%s: %w", d.Place(within), err)
		}
	}
	return err
}

// noteSize allows for the copy of each object that a client-side apply keeps in an annotation.
func (w *wrapper) noteSize() error {
	objects, err := w.Objects()
	if err != nil {
		return err
	}
	// kubectl adds the annotation's key, and may add a namespace.
	const overhead = 256
	for _, object := range objects {
		data, err := json.Marshal(object)
		if err != nil {
			return err
		}
		if len(data)+overhead > apivalidation.TotalAnnotationSizeLimitB {
			w.notef("An object in the output takes %s. That is too large for a client-side apply, which keeps a copy in an annotation "+
				"of at most 256 KiB. Use: kubectl apply --server-side -f -", jsonsize.Of(data))
			break
		}
	}
	return nil
}

// limit returns the largest count, or the longest list, that the CRD allows in a field.
func (w *wrapper) limit(path string) int64 {
	known, _ := w.crd.Lookup(path)
	return known.Max
}

func (w *wrapper) notef(format string, args ...any) {
	w.Notes = append(w.Notes, fmt.Sprintf(format, args...))
}

func (w *wrapper) matching(match func(*manifest.Document) bool) []*manifest.Document {
	return slices.DeleteFunc(slices.Clone(w.documents), func(d *manifest.Document) bool { return !match(d) })
}

// remove takes the matching documents out of the input, and returns them.
func (w *wrapper) remove(match func(*manifest.Document) bool) []*manifest.Document {
	removed := w.matching(match)
	gone := map[*manifest.Document]bool{}
	for _, d := range removed {
		gone[d] = true
	}
	w.documents = slices.DeleteFunc(w.documents, func(d *manifest.Document) bool { return gone[d] })
	return removed
}

// drop removes the documents that match, with a note that gives the reason.
func (w *wrapper) drop(reason string, match func(*manifest.Document) bool) {
	if dropped := w.remove(match); len(dropped) > 0 {
		w.notef("Left out %s: %s.", list(dropped), reason)
	}
}

func (w *wrapper) kubectlName() string {
	if w.Workload.Namespace == "" {
		return w.Workload.Name
	}
	return w.Workload.Name + " -n " + w.Workload.Namespace
}
