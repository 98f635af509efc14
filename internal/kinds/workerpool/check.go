package workerpool

import (
	"path"
	"regexp"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
)

var reservedKey = regexp.MustCompile(`(^|[.])(ate|flotilla)[.]dev/`)

// check repeats the CRD's CEL rules, which the API server doesn't apply to an override.
func check(f *v1alpha1.WorkerPoolFields) error {
	spec, pool := field.NewPath("spec"), substrate.PoolOf(f)
	switch dir := f.RunDir; {
	case pool.Image == "":
		return field.Required(spec.Child("workerImage"), "set it, or ateomImage")
	case f.WorkerImage != "" && f.AteomImage != "":
		return field.Forbidden(spec.Child("workerImage"), "can't be set beside ateomImage; an override that switches must set the other to null")
	case f.SandboxClasses != nil && f.SandboxConfigName != "":
		return field.Forbidden(spec.Child("sandboxConfigName"), "can't be set beside sandboxClasses: use configRef there")
	case f.SandboxClass == v1alpha1.SandboxMicroVM && pool.Class != f.SandboxClass:
		return field.Invalid(spec.Child("sandboxClass"), f.SandboxClass, "contradicts sandboxClasses: remove it")
	case dir != "" && (!path.IsAbs(dir) || dir != path.Clean(dir) || dir == "/" || strings.Contains(dir, ":")):
		return field.Invalid(spec.Child("runDir"), dir, "must be an absolute path below /, with no colon, dot segment or trailing slash")
	}

	t, labels, annotations := pool.Template(), spec.Child("template", "labels"), spec.Child("template", "annotations")
	faults := slices.Concat(
		metavalidation.ValidateLabels(t.Labels, labels), reserved(t.Labels, labels),
		apivalidation.ValidateAnnotations(t.Annotations, annotations), reserved(t.Annotations, annotations))
	if len(faults) == 0 {
		return nil
	}
	// The same input must give the same message.
	return slices.MinFunc(faults, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
}

func reserved(entries map[string]string, at *field.Path) (faults field.ErrorList) {
	for key := range entries {
		if reservedKey.MatchString(key) {
			faults = append(faults, field.Invalid(at, key, "keys under ate.dev and flotilla.dev are reserved"))
		}
	}
	return faults
}
