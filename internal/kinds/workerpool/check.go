package workerpool

import (
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// checkMetadata checks the syntax of the template's labels and annotations, which the CRD has no rule for.
func checkMetadata(t v1alpha1.WorkerTemplate) error {
	path := field.NewPath("spec", "template")
	errs := slices.Concat(
		metavalidation.ValidateLabels(t.Labels, path.Child("labels")),
		apivalidation.ValidateAnnotations(t.Annotations, path.Child("annotations")))
	if len(errs) == 0 {
		return nil
	}
	// The same input must give the same message.
	return slices.MinFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
}
