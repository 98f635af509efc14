package preview

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/convert"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

var (
	configMaps = corev1.SchemeGroupVersion.WithResource("configmaps")
	namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")
	secrets    = corev1.SchemeGroupVersion.WithResource("secrets")
	ytsaurus   = v1alpha1.GroupVersion.WithResource("remoteytsaurus")

	// influences are the kinds, besides workloads, on which a plan depends.
	influences = map[schema.GroupVersionKind]schema.GroupVersionResource{
		corev1.SchemeGroupVersion.WithKind("ConfigMap"):  configMaps,
		corev1.SchemeGroupVersion.WithKind("Namespace"):  namespaces,
		corev1.SchemeGroupVersion.WithKind("Secret"):     secrets,
		v1alpha1.GroupVersion.WithKind("RemoteYtsaurus"): ytsaurus,
		v1alpha1.GroupVersion.WithKind("RemoteCluster"):  read.RemoteClusters.Resource,
	}
)

// apply tries each document at the API server, and returns the workloads among them. It reports
// the faults of all documents at once.
func (w *world) apply(ctx context.Context) (subjects []subject, err error) {
	var faults []error
	seen := map[read.Query]*manifest.Document{}
	for _, d := range w.Documents {
		resource, err := w.admit(d)
		if faults = append(faults, err); resource.Empty() {
			continue
		}
		key := read.Query{Resource: resource, Namespace: d.Object.GetNamespace(), Name: d.Object.GetName()}
		if first := seen[key]; first != nil {
			faults = append(faults, d.Errorf("metadata.name", "%s has it too; keep one of them", first.Place("metadata.name")))
			continue
		}
		seen[key] = d
		before, after, err := w.try(ctx, resource, d)
		if err != nil {
			faults = append(faults, err)
		} else if kind, ok := kinds.Named(after.GetKind()); ok {
			subjects = append(subjects, subject{kind: kind, before: before, after: after, document: d})
		} else {
			faults = append(faults, w.suppose(key, after))
		}
	}
	return subjects, errors.Join(faults...)
}

// admit checks a document and settles its namespace. The resource is empty for one that no plan depends on.
func (w *world) admit(d *manifest.Document) (resource schema.GroupVersionResource, err error) {
	gvk := d.Object.GroupVersionKind()
	if convert.IsUpstream(d) {
		return resource, d.Errorf("apiVersion", `this is the single-cluster original; convert it with "kubectl flotilla import -f %s"`, d.File)
	}
	d.Clean()
	kind, isWorkload := kinds.Named(gvk.Kind)
	if isWorkload || gvk.Group == v1alpha1.GroupVersion.Group {
		if err := d.Check(); err != nil {
			return resource, err
		}
	}
	resource = influences[gvk]
	if resource != configMaps && resource != secrets {
		w.warnOfLabel(d, isWorkload || !resource.Empty())
	}
	switch {
	case isWorkload:
		resource = v1alpha1.GroupVersion.WithResource(kind.Plural)
	case resource.Empty():
		w.answer.Ignored = append(w.answer.Ignored, d.String())
		return resource, nil
	case resource == read.RemoteClusters.Resource || resource == namespaces:
		d.Object.SetNamespace("")
		return resource, nil
	}
	namespace := cmp.Or(d.Object.GetNamespace(), w.Namespace)
	if w.ExplicitNamespace && namespace != w.Namespace {
		return schema.GroupVersionResource{}, d.Errorf("metadata.namespace", "it is in namespace %s, and -n says %s; leave out one of them", namespace, w.Namespace)
	}
	d.Object.SetNamespace(namespace)
	return resource, nil
}

// warnOfLabel is for a kind that the label can't send anywhere. atHub is true for one that does its job at the hub.
func (w *world) warnOfLabel(d *manifest.Document, atHub bool) {
	if _, labelled, _ := unstructured.NestedFieldNoCopy(d.Object.Object, "metadata", "labels", v1alpha1.LabelPropagate); !labelled {
		return
	}
	advice := " To send it to the clusters, put it in a ManifestWorkload: " + convert.WrapCommand
	if atHub {
		advice = ""
	}
	w.warnf("The label %s does nothing on %s: only ConfigMaps and Secrets travel by it.%s", v1alpha1.LabelPropagate, d, advice)
}

func (w *world) try(ctx context.Context, resource schema.GroupVersionResource, d *manifest.Document) (before, after *unstructured.Unstructured, err error) {
	namespace := d.Object.GetNamespace()
	before, after, err = w.writer.DryRunApply(ctx, resource, d.Object)
	if lacksNamespace(err) {
		if w.inputs[read.Query{Resource: namespaces, Name: namespace}] == nil {
			w.warnf("The hub has no namespace %s. Before applying: kubectl create namespace %s", namespace, namespace)
		}
		// Defaults and checks are the same in every namespace, but there the name may be taken.
		elsewhere := d.Object.DeepCopy()
		elsewhere.SetNamespace(corev1.NamespaceDefault)
		if after, err = w.writer.DryRunCreate(ctx, resource, elsewhere); apierrors.IsAlreadyExists(err) {
			elsewhere.SetName(names.Hash(min(len(d.Object.GetName()), 63), namespace))
			after, err = w.writer.DryRunCreate(ctx, resource, elsewhere)
		}
		if err == nil {
			after.SetNamespace(namespace)
			after.SetName(d.Object.GetName())
		}
	}
	return before, after, refusal(d, err)
}

func lacksNamespace(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces"
}

// refusal gives each of the API server's objections its line in the file.
func refusal(d *manifest.Document, err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !ok || apierrors.IsUnauthorized(err):
		return err
	case convert.IsSecret(d):
		// The message may quote the data.
		return d.Errorf("", "the hub refuses it as %s; \"kubectl apply --dry-run=server\" gives the details", cmp.Or(status.ErrStatus.Reason, "malformed"))
	case apierrors.IsForbidden(err):
		return d.Errorf("", "the hub refuses even a dry run, for which you need the right to apply it: %v", err)
	case !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil || len(status.ErrStatus.Details.Causes) == 0:
		return d.Errorf("", "%v", err)
	}
	var faults []error
	for _, cause := range status.ErrStatus.Details.Causes {
		switch {
		case cause.Field != "" && cause.Field != "<nil>":
			faults = append(faults, d.Errorf(cause.Field, "%s: %s", cause.Field, cause.Message))
		case len(faults) == 0:
			// After another cause, one with no field only says that the remaining rules weren't checked.
			faults = append(faults, d.Errorf("", "%s", cause.Message))
		}
	}
	return errors.Join(faults...)
}

// suppose puts an object that isn't a workload in place of the hub's.
func (w *world) suppose(key read.Query, object *unstructured.Unstructured) error {
	if key.Resource == namespaces {
		w.touched[key.Name] = true
	} else {
		w.touched[key.Namespace] = true
	}
	if key.Resource != read.RemoteClusters.Resource {
		w.inputs[key] = object
		return nil
	}
	rc := &v1alpha1.RemoteCluster{}
	w.fleet[key.Name] = rc
	return runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, rc)
}
