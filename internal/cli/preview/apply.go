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

	// inputKinds are the kinds, other than workloads, that a plan depends on.
	inputKinds = map[schema.GroupVersionKind]schema.GroupVersionResource{
		corev1.SchemeGroupVersion.WithKind("ConfigMap"):  configMaps,
		corev1.SchemeGroupVersion.WithKind("Namespace"):  namespaces,
		corev1.SchemeGroupVersion.WithKind("Secret"):     secrets,
		v1alpha1.GroupVersion.WithKind("FleetQuota"):     read.FleetQuotas.Resource,
		v1alpha1.GroupVersion.WithKind("RemoteYtsaurus"): ytsaurus,
		v1alpha1.GroupVersion.WithKind("RemoteCluster"):  read.RemoteClusters.Resource,
	}
)

// apply dry-runs each document at the API server, and returns the workloads among them.
// It reports the errors of all documents at once.
func (p *preview) apply(ctx context.Context) (subjects []subject, err error) {
	var errs []error
	seen := map[read.Query]*manifest.Document{}
	for _, d := range p.Documents {
		resource, err := p.checkDocument(ctx, d)
		if errs = append(errs, err); resource.Empty() {
			continue
		}
		key := read.Query{Resource: resource, Namespace: d.Object.GetNamespace(), Name: d.Object.GetName()}
		if first := seen[key]; first != nil {
			errs = append(errs, d.Errorf("metadata.name", "%s has it too; keep one of them", first.Place("metadata.name")))
			continue
		}
		seen[key] = d
		before, after, err := p.dryRun(ctx, resource, d)
		if err != nil {
			errs = append(errs, err)
		} else if kind, ok := kinds.Named(after.GetKind()); ok {
			subjects = append(subjects, subject{kind: kind, before: before, after: after, document: d})
		} else {
			errs = append(errs, p.substitute(key, after))
		}
	}
	return subjects, errors.Join(errs...)
}

// checkDocument validates a document and sets its namespace. The resource is empty if no plan depends on the document.
func (p *preview) checkDocument(ctx context.Context, d *manifest.Document) (resource schema.GroupVersionResource, err error) {
	gvk := d.Object.GroupVersionKind()
	if err := d.RequireName(); err != nil {
		return resource, err
	}
	if d.IsUpstream() {
		return resource, d.Errorf("apiVersion", `this is the single-cluster original; convert it with "kubectl flotilla import -f %s"`, d.File)
	}
	d.Clean()
	kind, isWorkload := kinds.Named(gvk.Kind)
	if isWorkload || gvk.Group == v1alpha1.GroupVersion.Group {
		if err := d.Check(); err != nil {
			return resource, err
		}
	}
	resource = inputKinds[gvk]
	if resource != configMaps && resource != secrets {
		p.warnOfLabel(d, isWorkload || !resource.Empty())
	}
	switch {
	case isWorkload:
		resource = v1alpha1.GroupVersion.WithResource(kind.Plural)
	case resource.Empty():
		p.result.Ignored = append(p.result.Ignored, d.String())
		return resource, p.checkServed(ctx, d)
	case resource == read.RemoteClusters.Resource || resource == namespaces:
		d.Object.SetNamespace("")
		return resource, nil
	}
	namespace := cmp.Or(d.Object.GetNamespace(), p.Namespace)
	if p.ExplicitNamespace && namespace != p.Namespace {
		return schema.GroupVersionResource{}, d.Errorf("metadata.namespace", "it is in namespace %s, and -n says %s; leave out one of them", namespace, p.Namespace)
	}
	d.Object.SetNamespace(namespace)
	return resource, nil
}

// warnOfLabel warns if a document has the propagate label although its kind can't be propagated.
// atHub is true for a kind that belongs at the hub.
func (p *preview) warnOfLabel(d *manifest.Document, atHub bool) {
	if _, labelled, _ := unstructured.NestedFieldNoCopy(d.Object.Object, "metadata", "labels", v1alpha1.LabelPropagate); !labelled {
		return
	}
	advice := " To send it to the clusters, put it in a ManifestWorkload: " + convert.WrapCommand
	if atHub {
		advice = ""
	}
	p.warnf("The label %s does nothing on %s: only ConfigMaps and Secrets are propagated by it.%s", v1alpha1.LabelPropagate, d, advice)
}

func (p *preview) dryRun(ctx context.Context, resource schema.GroupVersionResource, d *manifest.Document) (before, after *unstructured.Unstructured, err error) {
	namespace := d.Object.GetNamespace()
	before, after, err = p.writer.DryRunApply(ctx, resource, d.Object)
	if lacksNamespace(err) {
		if p.inputs[read.Query{Resource: namespaces, Name: namespace}] == nil {
			p.warnf("The hub has no namespace %s. Before applying: kubectl create namespace %s", namespace, namespace)
		}
		// Dry-run in the namespace "default" instead: defaults and validation are the same there, but the name may be taken.
		elsewhere := d.Object.DeepCopy()
		elsewhere.SetNamespace(corev1.NamespaceDefault)
		if after, err = p.writer.DryRunCreate(ctx, resource, elsewhere); apierrors.IsAlreadyExists(err) {
			elsewhere.SetName(names.Hash(min(len(d.Object.GetName()), 63), namespace))
			after, err = p.writer.DryRunCreate(ctx, resource, elsewhere)
		}
		if err == nil {
			after.SetNamespace(namespace)
			after.SetName(d.Object.GetName())
		}
	}
	return before, after, explainRefusal(d, err)
}

func lacksNamespace(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces"
}

// explainRefusal gives each of the API server's errors its line in the file.
func explainRefusal(d *manifest.Document, err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !ok || apierrors.IsUnauthorized(err):
		return err
	case d.IsSecret():
		// The message may quote the data.
		return d.Errorf("", "the hub refuses it as %s; \"kubectl apply --dry-run=server\" gives the details", cmp.Or(status.ErrStatus.Reason, "malformed"))
	case apierrors.IsForbidden(err):
		return d.Errorf("", "the hub refuses even a dry run, for which you need the right to apply it: %v", err)
	case !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil || len(status.ErrStatus.Details.Causes) == 0:
		return d.Errorf("", "%v", err)
	}
	var errs []error
	for _, cause := range status.ErrStatus.Details.Causes {
		switch {
		case cause.Field != "" && cause.Field != "<nil>":
			errs = append(errs, d.Errorf(cause.Field, "%s: %s", cause.Field, cause.Message))
		case len(errs) == 0:
			// A cause with no field that follows another cause only says that the remaining rules weren't checked.
			errs = append(errs, d.Errorf("", "%s", cause.Message))
		}
	}
	return errors.Join(errs...)
}

// substitute makes the preview use an object from the documents instead of the hub's copy. The object isn't a workload.
func (p *preview) substitute(key read.Query, object *unstructured.Unstructured) error {
	if key.Resource == namespaces {
		p.touched[key.Name] = true
	} else {
		p.touched[key.Namespace] = true
	}
	if key.Resource != read.RemoteClusters.Resource {
		p.inputs[key] = object
		return nil
	}
	rc := &v1alpha1.RemoteCluster{}
	p.fleet[key.Name] = rc
	return runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, rc)
}
