package workerpool

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// maxTolerations is substrate's limit.
const maxTolerations = 16

// CheckRestart returns an error if the pool has no room for the toleration that restarts it.
func CheckRestart(f v1alpha1.WorkerPoolFields) error {
	if f.Template != nil && len(f.Template.Tolerations) >= maxTolerations {
		return field.Forbidden(field.NewPath("spec", "template", "tolerations"),
			fmt.Sprintf("a restart adds one to a native pool, and substrate allows only %d; remove one", maxTolerations))
	}
	return nil
}

// markRestart makes a native pool tolerate a taint that no node has. Only substrate's third generation takes pod
// annotations, but each copies tolerations into its Deployment, and release 1's agents wait for them to appear there.
func markRestart(f *v1alpha1.WorkerPoolFields, at string) error {
	if err := CheckRestart(*f); err != nil {
		return err
	}
	if f.Template == nil {
		f.Template = &v1alpha1.WorkerTemplate{}
	}
	f.Template.Tolerations = append(f.Template.Tolerations, corev1.Toleration{
		Key: v1alpha1.AnnotationRestartedAt, Operator: corev1.TolerationOpEqual, Effect: corev1.TaintEffectPreferNoSchedule,
		// The value must be valid for a label.
		Value: strings.NewReplacer("-", "", ":", "").Replace(at),
	})
	return nil
}
