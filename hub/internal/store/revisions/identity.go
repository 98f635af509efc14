package revisions

import (
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// owner is a workload, as its revisions name it. A revision's name is KIND-NAME-ID-HASH. A name can't be
// edited, so it identifies a revision that has lost its labels or its owner reference.
type owner struct {
	v1alpha1.WorkloadReference
	uid types.UID
}

func (s *Store) ownerOf(workload client.Object) (owner, error) {
	gvk, err := s.client.GroupVersionKindFor(workload)
	return owner{v1alpha1.WorkloadReference{Kind: gvk.Kind, Namespace: workload.GetNamespace(), Name: workload.GetName()}, workload.GetUID()}, err
}

// prefix starts the name of each revision.
func (o owner) prefix() string { return strings.ToLower(o.Kind) + "-" + o.Name }

// revisionName has a hash of the UID, to keep it distinct from the revisions of a deleted workload with the same name.
func (o owner) revisionName(id string) string {
	return o.prefix() + "-" + id + "-" + names.Hash(5, string(o.uid))
}

// splitName returns the prefix and the ID in a revision's name.
func splitName(name string) (prefix, id string) {
	parts := strings.Split(name, "-")
	if len(parts) < 4 {
		return "", ""
	}
	return strings.Join(parts[:len(parts)-2], "-"), parts[len(parts)-2]
}

// made reports whether the hub made r for this workload, and no other object has taken control of it.
func (o owner) made(r metav1.Object) bool {
	_, id := splitName(r.GetName())
	controller := metav1.GetControllerOfNoCopy(r)
	return r.GetName() == o.revisionName(id) && (controller == nil || controller.UID == o.uid)
}

// released reports whether r is the workload's, but has lost its owner reference.
func (o owner) released(r metav1.Object) bool {
	return metav1.GetControllerOfNoCopy(r) == nil && o.made(r)
}

func (o owner) labels(id string) map[string]string {
	labels := names.PodLabels(o.WorkloadReference)
	labels[v1alpha1.LabelManagedBy], labels[v1alpha1.LabelRevision] = v1alpha1.ManagedBy, id
	return labels
}

// damaged reports whether r is the workload's, but lacks something that mark sets.
func (o owner) damaged(r metav1.Object) bool {
	_, id := splitName(r.GetName())
	return o.released(r) || !names.HasLabels(r.GetLabels(), o.labels(id)) && o.made(r)
}

// mark gives a revision its labels and its owner reference.
func (o owner) mark(r *metav1.ObjectMeta) {
	_, id := splitName(r.Name)
	if r.Labels == nil {
		r.Labels = map[string]string{}
	}
	maps.Copy(r.Labels, o.labels(id))
	if metav1.GetControllerOfNoCopy(r) == nil {
		r.OwnerReferences = append(r.OwnerReferences, metav1.OwnerReference{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: o.Kind, Name: o.Name, UID: o.uid, Controller: new(true),
		})
	}
}
