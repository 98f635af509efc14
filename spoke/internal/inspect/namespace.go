package inspect

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// NamespaceAllowed reports whether the spoke's owner lets workloads use a namespace. Without this
// check, a tenant of the hub could use the service accounts of any namespace.
func NamespaceAllowed(ns *corev1.Namespace, allowed []string) bool {
	if label, ok := ns.Labels[v1alpha1.LabelAllow]; ok {
		return label == "true"
	}
	return slices.Contains(allowed, ns.Name) || slices.Contains(allowed, "*")
}
