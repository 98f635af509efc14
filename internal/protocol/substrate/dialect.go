package substrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Dialect says how one spoke wants a pool written. The zero value is for the first version, with
// ateomImage and sandboxClass, which is also assumed of a spoke whose agent doesn't say.
type Dialect struct {
	// version is empty for FirstVersion.
	version string
	// workerImage and sandboxClasses are true where those take the place of the earlier fields.
	workerImage, sandboxClasses bool
	// noSandboxClass is true where a pool has no field for its class, and is always gvisor.
	noSandboxClass bool
}

// DialectOf derives the Dialect from the fields that a spoke serves. If the spoke has no schema, it guesses from the version.
func DialectOf(api *v1alpha1.WorkerPoolAPI) Dialect {
	var d Dialect
	if api == nil {
		return d
	}
	if api.Version != FirstVersion {
		d.version = api.Version
	}
	if len(api.Fields) == 0 {
		d.workerImage, d.sandboxClasses = d.version != "", d.version != ""
		return d
	}
	d.workerImage, d.sandboxClasses = slices.Contains(api.Fields, "workerImage"), slices.Contains(api.Fields, "sandboxClasses")
	d.noSandboxClass = !d.sandboxClasses && !slices.Contains(api.Fields, "sandboxClass")
	return d
}

// String is hashed into a Bundle's clusterInputs, so a change to it renders pools again.
func (d Dialect) String() string {
	return fmt.Sprintf("%s %t %t %t", d.version, d.workerImage, d.sandboxClasses, d.noSandboxClass)
}

// GroupVersionKind names the object to write.
func (d Dialect) GroupVersionKind() schema.GroupVersionKind {
	return WorkerPool.WithVersion(cmp.Or(d.version, FirstVersion))
}

// Spec writes a pool. It drops nothing: what the spoke has no field for stays, for Unserved to find.
func (d Dialect) Spec(p Pool) *v1alpha1.WorkerPoolFields {
	f := &v1alpha1.WorkerPoolFields{AteomImage: p.Image, Template: p.template}
	if d.workerImage {
		f.WorkerImage, f.AteomImage = p.Image, ""
	}
	if d.sandboxClasses {
		class := v1alpha1.WorkerSandboxClass{Name: p.Class}
		if p.ConfigName != "" {
			class.ConfigRef = &v1alpha1.SandboxConfigReference{Name: p.ConfigName}
		}
		f.SandboxClasses = &[]v1alpha1.WorkerSandboxClass{class}
		return f
	}
	f.SandboxConfigName = p.ConfigName
	if !d.noSandboxClass || p.Class != v1alpha1.SandboxGVisor {
		f.SandboxClass = p.Class
	}
	return f
}

// Unserved names the fields of an ate.dev WorkerPool that a spoke lacks, or is "" if it lacks none or
// has published no schema.
func Unserved(object *unstructured.Unstructured, api *v1alpha1.WorkerPoolAPI) string {
	if api == nil || len(api.Fields) == 0 {
		return ""
	}
	var missing []string
	spec, _ := object.Object["spec"].(map[string]any)
	for name, value := range spec {
		if !slices.Contains(api.Fields, name) {
			missing = append(missing, "spec."+name)
			continue
		}
		// A field with none listed inside it is a scalar, or takes anything.
		if !slices.ContainsFunc(api.Fields, func(f string) bool { return strings.HasPrefix(f, name+".") }) {
			continue
		}
		if items, ok := value.([]any); ok && len(items) > 0 {
			value = items[0]
		}
		entries, _ := value.(map[string]any)
		for inner := range entries {
			if !slices.Contains(api.Fields, name+"."+inner) {
				missing = append(missing, "spec."+name+"."+inner)
			}
		}
	}
	slices.Sort(missing)
	// The user may have written either.
	return strings.NewReplacer("spec.sandboxConfigName", "spec.sandboxConfigName (or configRef)",
		"spec.sandboxClasses.configRef", "spec.sandboxClasses.configRef (or sandboxConfigName)").Replace(strings.Join(missing, ", "))
}
