package protocol

import "k8s.io/apimachinery/pkg/runtime/schema"

// AnnotationResourcePolicy is Helm's way to say, with the value keep, that an object must outlive its release.
const AnnotationResourcePolicy = "helm.sh/resource-policy"

// HoldsData reports whether deleting an object of the kind would lose data for good.
func HoldsData(kind schema.GroupKind) bool {
	switch kind.String() {
	case "PersistentVolumeClaim", "PersistentVolume", "CustomResourceDefinition.apiextensions.k8s.io":
		return true
	default:
		return false
	}
}

// Kept reports whether an agent never deletes an object. Its entry then stays in the inventory.
func Kept(kind schema.GroupKind, annotations map[string]string) bool {
	return HoldsData(kind) || annotations[AnnotationResourcePolicy] == "keep"
}
