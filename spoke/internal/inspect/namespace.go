package inspect

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// NamespaceAllowed reports whether the spoke's owner lets workloads use a namespace. Without this
// check, a tenant of the hub could use the service accounts of any namespace.
func NamespaceAllowed(ns *corev1.Namespace, allowed []string) bool {
	if label, ok := ns.Labels[v1alpha1.LabelAllow]; ok {
		return label == "true"
	}
	return slices.Contains(allowed, ns.Name) || slices.Contains(allowed, "*") && !names.Platform(ns.Name)
}

// MayCreateNamespace reports whether a missing namespace may be created for a workload. A platform may install
// itself later in a namespace of its own, which a tenant must not have opened by then.
func MayCreateNamespace(name string, allowed []string) bool {
	return !names.Platform(name) || slices.Contains(allowed, name)
}
