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

	// The traits in define.go set these.
	runsStatefulSet                      bool
	inheritsLabels, inheritsAnnotations  bool
	readsAddress, readsNativeWorkerPools bool

	fieldsType reflect.Type
	// schema returns the part of the CRD that describes fieldsType.
	schema      func() (*schema.Schema, error)
	render      func(Fields, render.Context) (render.Output, error)
	summarize   func(v1alpha1.Workload)
	constraints func(v1alpha1.Workload) render.Constraints
	images      render.ImageFinder
	// checkRestart is nil for a kind that can always be restarted.
	checkRestart func(Fields) error
	// duplicatesAllowedIn lists paths in the spec, without list indexes, that are exempt from the check of list keys.
	duplicatesAllowedIn []string
	// merge, if set, applies an override instead of a strategic merge on fieldsType.
	merge func(fields, patch map[string]any) (map[string]any, error)
	// affected, if set, returns only the part of fields that a patch can invalidate.
	affected func(fields, patch map[string]any) map[string]any

	inputNames func(fields Fields, workload string) render.InputNames
	// inputFields lists the JSON names of the fields that determine the input names.
	inputFields []string
}

// Fields are a kind's own fields as decoded JSON: its spec without the replica count and without
// placement, rollout and overrides.
type Fields map[string]any

// GVK returns the kind's group, version and name.
func (k Kind) GVK() runtimeschema.GroupVersionKind { return v1alpha1.GroupVersion.WithKind(k.Name) }

// Reference returns a reference to w, a workload of this kind.
func (k Kind) Reference(w v1alpha1.Workload) v1alpha1.WorkloadReference {
	return v1alpha1.WorkloadReference{Kind: k.Name, Namespace: w.GetNamespace(), Name: w.GetName()}
}

// Decode converts u to a typed workload that shares no memory with u. It returns a workload even with an
// error. That workload lacks the invalid values, so it can be used to report status but must not be rendered.
func (k Kind) Decode(u *unstructured.Unstructured) (v1alpha1.Workload, error) {
	w := k.New()
	return w, schema.Decode(u.Object, w, nil)
}

// Fields returns w's own fields.
func (k Kind) Fields(w v1alpha1.Workload) (Fields, error) {
	if reflect.TypeOf(w) != reflect.TypeOf(k.New()) {
		return nil, fmt.Errorf("a %T is not a %s", w, k.Name)
	}
	own := reflect.ValueOf(w).Elem().FieldByName("Spec").FieldByName(k.fieldsType.Name())
	return runtime.DefaultUnstructuredConverter.ToUnstructured(own.Addr().Interface())
}

// Owns reports whether the spec field with that JSON name is one of the kind's own.
func (k Kind) Owns(name string) bool {
	_, ok := schema.JSONFields(k.fieldsType)[name]
	return ok
}

// UsedClusterFields returns only the fields of c that the kind's rendering uses.
func (k Kind) UsedClusterFields(c render.Cluster) render.Cluster {
	var used render.Cluster
	if k.readsNativeWorkerPools {
		used.NativeWorkerPools, used.WorkerPools = c.NativeWorkerPools, c.WorkerPools
	}
	if k.readsAddress {
		used.Name, used.Domain = c.Name, c.Domain
	}
	return used
}

// Render checks fields against the CRD's rules, and makes the objects for one cluster. An error names the invalid field.
func (k Kind) Render(fields Fields, ctx render.Context) (render.Output, error) {
	ctx.Cluster = k.UsedClusterFields(ctx.Cluster)
	out, err := k.render(fields, ctx)
	ctx.MarkRestart(out.Objects)
	return out, err
}

// CheckRestart returns why spec.restartedAt can't restart a workload with these fields, or nil.
func (k Kind) CheckRestart(fields Fields) error {
	if k.checkRestart == nil {
		return nil
	}
	return k.checkRestart(fields)
}

// ReadsInputs reports whether rendering can read other objects at the hub.
func (k Kind) ReadsInputs() bool { return k.inputNames != nil }

// InputNames returns the sorted names of the hub objects that w's rendering reads, with or without overrides.
// It skips an invalid override. An informer's index calls it on unvalidated input, so it merges only the
// few fields that name objects.
func (k Kind) InputNames(w v1alpha1.Workload) render.InputNames {
	if k.inputNames == nil {
		return render.InputNames{}
	}
	base, err := k.Fields(w)
	if err != nil {
		return render.InputNames{}
	}
	k.keepInputFields(base)
	all := k.inputNames(base, w.GetName())
	for _, override := range w.FleetSpec().Overrides {
		patch, err := k.ParsePatch(override.Patch.Raw, nil)
		if err != nil {
			continue
		}
		k.keepInputFields(patch)
		if patched, err := k.Apply(base, patch); err == nil {
			more := k.inputNames(patched, w.GetName())
			all.Ytsaurus = append(all.Ytsaurus, more.Ytsaurus...)
			all.ConfigMaps = append(all.ConfigMaps, more.ConfigMaps...)
			all.Keys = append(all.Keys, more.Keys...)
		}
	}
	return render.InputNames{Ytsaurus: distinct(all.Ytsaurus), ConfigMaps: distinct(all.ConfigMaps), Keys: distinct(all.Keys)}
}

// keepInputFields deletes the entries of fields, or of a patch, that name no input.
func (k Kind) keepInputFields(entries map[string]any) {
	maps.DeleteFunc(entries, func(key string, _ any) bool {
		return key != "$patch" && key != "$retainKeys" && !slices.Contains(k.inputFields, key)
	})
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// Constraints returns what w's own spec requires of its placement.
func (k Kind) Constraints(w v1alpha1.Workload) render.Constraints {
	if k.constraints == nil {
		return render.Constraints{StatefulSet: k.runsStatefulSet}
	}
	return k.constraints(w)
}

// Summarize sets the kind's own status fields from w's FleetStatus.
func (k Kind) Summarize(w v1alpha1.Workload) {
	if k.summarize != nil {
		k.summarize(w)
	}
}
