package kinds

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/kinds/schema"
)

var specPath = field.NewPath("spec")

// Kind is one kind of workload.
type Kind struct {
	Name, Plural string
	// Ordered is true if it runs as a StatefulSet, which drops its highest ordinals, ready or not.
	Ordered bool
	// KeepsPodLabels is true if the pods lack Flotilla's labels, so the status must report the revision's selector.
	KeepsPodLabels bool
	// KeepsSecretMetadata is true if a propagated Secret keeps its labels and Helm's resource policy.
	KeepsSecretMetadata bool
	// AgentChecksPodSecurity is true if the objects can lead to pods that the hub never sees.
	// The Bundle must then tell the agent whether the namespace is privileged.
	AgentChecksPodSecurity bool
	// LimitsOwnSize is true if Render enforces a size limit, which replaces the general limit on a spec.
	LimitsOwnSize bool
	// New returns an empty workload.
	New func() v1alpha1.Workload

	passesLabels, passesAnnotations      bool
	readsAddress, readsNativeWorkerPools bool

	fieldsType reflect.Type
	// schema returns the part of the CRD that describes fieldsType.
	schema      func() (*schema.Schema, error)
	render      func(Fields, render.Context) (render.Output, error)
	summarize   func(v1alpha1.Workload)
	constraints func(v1alpha1.Workload) render.Constraints
	// duplicatesAllowedIn lists paths in the spec, without list indexes, that are exempt from the check of list keys.
	duplicatesAllowedIn []string
	// merge, if set, applies an override in place of a strategic merge on fieldsType.
	merge func(fields, patch map[string]any) (map[string]any, error)
	// affected, if set, leaves out of fields what a patch has no bearing on.
	affected func(fields, patch map[string]any) map[string]any

	needs func(fields Fields, workload string) render.Needs
	// needsFrom names the fields that needs reads.
	needsFrom []string
}

// Fields are a kind's own fields as decoded JSON: its spec without the count and the parts that
// every kind shares.
type Fields map[string]any

// GVK names the kind to an API server.
func (k Kind) GVK() runtimeschema.GroupVersionKind { return v1alpha1.GroupVersion.WithKind(k.Name) }

// Reference names w, a workload of this kind.
func (k Kind) Reference(w v1alpha1.Workload) v1alpha1.WorkloadReference {
	return v1alpha1.WorkloadReference{Kind: k.Name, Namespace: w.GetNamespace(), Name: w.GetName()}
}

// Decode converts u, and shares no memory with it. It always returns a workload. With an error, which
// names the field, the workload lacks the values at fault: it can be reported on, but not rendered.
func (k Kind) Decode(u *unstructured.Unstructured) (v1alpha1.Workload, error) {
	w := k.New()
	return w, schema.Decode(u.Object, w, nil)
}

// Fields returns w's own fields.
func (k Kind) Fields(w v1alpha1.Workload) (Fields, error) {
	if reflect.TypeOf(w) != reflect.TypeOf(k.New()) {
		return nil, fmt.Errorf("a %T is no %s", w, k.Name)
	}
	own := reflect.ValueOf(w).Elem().FieldByName("Spec").FieldByName(k.fieldsType.Name())
	return runtime.DefaultUnstructuredConverter.ToUnstructured(own.Addr().Interface())
}

// Owns reports whether the spec field with that JSON name is one of the kind's own.
func (k Kind) Owns(name string) bool {
	_, ok := schema.JSONFields(k.fieldsType)[name]
	return ok
}

// Reads returns the part of c that the kind's rendering sees.
func (k Kind) Reads(c render.Cluster) render.Cluster {
	var seen render.Cluster
	if k.readsNativeWorkerPools {
		seen.NativeWorkerPools, seen.WorkerPools = c.NativeWorkerPools, c.WorkerPools
	}
	if k.readsAddress {
		seen.Name, seen.Domain = c.Name, c.Domain
	}
	return seen
}

// Render makes the objects for one cluster. An error names the field at fault.
func (k Kind) Render(fields Fields, ctx render.Context) (render.Output, error) {
	ctx.Cluster = k.Reads(ctx.Cluster)
	return k.render(fields, ctx)
}

// HasNeeds reports whether Needs can name anything.
func (k Kind) HasNeeds() bool { return k.needs != nil }

// Needs names, in order, the hub objects that w's rendering reads, with those that its overrides
// name. It passes over an override that is at fault. An informer's index calls it on any input, so it
// merges only the few fields that matter.
func (k Kind) Needs(w v1alpha1.Workload) render.Needs {
	if k.needs == nil {
		return render.Needs{}
	}
	base, err := k.Fields(w)
	if err != nil {
		return render.Needs{}
	}
	k.narrow(base)
	all := k.needs(base, w.GetName())
	for _, override := range w.FleetSpec().Overrides {
		patch, err := k.ParsePatch(override.Patch.Raw, nil)
		if err != nil {
			continue
		}
		k.narrow(patch)
		if patched, err := k.Apply(base, patch); err == nil {
			more := k.needs(patched, w.GetName())
			all.Ytsaurus = append(all.Ytsaurus, more.Ytsaurus...)
			all.ConfigMaps = append(all.ConfigMaps, more.ConfigMaps...)
			all.Keys = append(all.Keys, more.Keys...)
		}
	}
	return render.Needs{Ytsaurus: distinct(all.Ytsaurus), ConfigMaps: distinct(all.ConfigMaps), Keys: distinct(all.Keys)}
}

// narrow deletes from fields, or from a patch, all that has no bearing on what the kind needs.
func (k Kind) narrow(entries map[string]any) {
	maps.DeleteFunc(entries, func(key string, _ any) bool {
		return key != "$patch" && key != "$retainKeys" && !slices.Contains(k.needsFrom, key)
	})
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// Constraints returns what w's own spec requires of its placement.
func (k Kind) Constraints(w v1alpha1.Workload) render.Constraints {
	if k.constraints == nil {
		return render.Constraints{StatefulSet: k.Ordered}
	}
	return k.constraints(w)
}

// Summarize sets the kind's own status fields from w's FleetStatus.
func (k Kind) Summarize(w v1alpha1.Workload) {
	if k.summarize != nil {
		k.summarize(w)
	}
}
