package render

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Claims says what a ManifestWorkload's objects do with volume claims. Each field is the key of one such object, or empty.
type Claims struct {
	// MadeBy is a claim, or an object that creates claims.
	MadeBy string
	// DeletedBy is a StatefulSet whose retention policy deletes its claims.
	DeletedBy string
}

// Check returns an error if the workload's spec.volumes is missing or contradicts its claims.
func (c Claims) Check(volumes v1alpha1.VolumePolicy) error {
	path := field.NewPath("spec", "volumes")
	switch {
	case volumes == "" && c.MadeBy != "":
		return field.Required(path, c.MadeBy+" has a volume claim, and a move carries no data: "+
			"choose Pinned to keep each share on its cluster, or Disposable to let it move and start empty")
	case volumes == v1alpha1.VolumesPinned && c.DeletedBy != "":
		return field.Invalid(path, volumes, "the persistentVolumeClaimRetentionPolicy of "+c.DeletedBy+" would delete its claims; set it to Retain")
	default:
		return nil
	}
}
