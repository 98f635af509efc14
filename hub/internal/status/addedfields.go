package status

import "github.com/flotilla-fleet/flotilla/api/v1alpha1"

// addedFieldsOf lists the fields that were added to containers on the spokes, up to MaxSummaries. The
// clusters take turns, so that a cluster with many added fields doesn't hide another's.
func addedFieldsOf(reports []report) []v1alpha1.ClusterAddedField {
	var added []v1alpha1.ClusterAddedField
	for i := 0; i < v1alpha1.MaxSummaries && len(added) >= i; i++ {
		for j := range reports {
			if r := &reports[j]; i < len(r.status.AddedFields) && len(added) < v1alpha1.MaxSummaries {
				added = append(added, v1alpha1.ClusterAddedField{Cluster: r.cluster, AddedField: boundedField(r.status.AddedFields[i])})
			}
		}
	}
	return added
}

func boundedField(f v1alpha1.AddedField) v1alpha1.AddedField {
	return v1alpha1.AddedField{
		Object:    v1alpha1.ObjectReference{APIVersion: boundedName(f.Object.APIVersion), Kind: bounded(f.Object.Kind, 63), Name: boundedName(f.Object.Name)},
		Container: bounded(f.Container, 63),
		Field:     bounded(f.Field, v1alpha1.MaxFieldLength),
		Manager:   bounded(f.Manager, v1alpha1.MaxFieldLength),
	}
}
