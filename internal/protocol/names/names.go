// Package names derives the names that the hub, the agents and the plugin must agree on.
// Objects are stored under these names, so none of them may change between releases.
package names

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const (
	// HubNamespace is where the hub runs.
	HubNamespace = "flotilla-system"
	// Hub names the hub's Deployment, ServiceAccount and leader Lease.
	Hub = "flotilla-hub"
	// ImageVariable is the environment variable that tells the hub its own image. Unlike a flag, it
	// does no harm to a hub of an earlier release.
	ImageVariable = "FLOTILLA_IMAGE"
	// AgentNamespace is where an agent runs and keeps its AppliedBundles.
	AgentNamespace = "flotilla-agent"
	// Agent names an agent's Deployment and leader Lease, its ServiceAccount on either side, and
	// its heartbeat Lease at the hub.
	Agent = "flotilla-agent"
	// ApplierNamespace exists on a spoke that takes ManifestWorkloads. It is empty, and only gives
	// the appliers their names.
	ApplierNamespace = "flotilla-appliers"
	// ApplierBinding names the RoleBinding that makes an applier the admin of its workload namespace.
	ApplierBinding = "flotilla-applier"

	clusterNamespacePrefix = "flotilla-cluster-"
)

// ClusterNamespace is the hub namespace that holds a cluster's Bundles.
func ClusterNamespace(cluster string) string {
	return clusterNamespacePrefix + cluster
}

// ClusterOf is the inverse of ClusterNamespace.
func ClusterOf(namespace string) (cluster string, ok bool) {
	return strings.CutPrefix(namespace, clusterNamespacePrefix)
}

// Applier is the user that an agent impersonates for the ManifestWorkloads of one namespace.
func Applier(namespace string) string {
	return "system:serviceaccount:" + ApplierNamespace + ":" + namespace
}

// Reserved reports whether workloads are barred from a namespace, at the hub and on spokes.
func Reserved(namespace string) bool {
	return strings.HasPrefix(namespace, "kube-") || strings.HasPrefix(namespace, "flotilla-")
}

// Platform reports whether a namespace's name is one that OpenShift, Rancher, GKE or OCM uses for itself.
// Such namespaces hold powerful service accounts, so a spoke's owner must open each one explicitly.
func Platform(namespace string) bool {
	return namespace == "openshift" || slices.ContainsFunc([]string{"openshift-", "cattle-", "gke-", "open-cluster-management"},
		func(prefix string) bool { return strings.HasPrefix(namespace, prefix) })
}

// CheckNamespace explains why a Reserved namespace is refused.
func CheckNamespace(namespace string) error {
	if Reserved(namespace) {
		return fmt.Errorf("metadata.namespace: %s is reserved, like every kube-* and flotilla-*; use another namespace", namespace)
	}
	return nil
}

// Bundle names a workload's Bundle on every cluster. The hash is long enough that one tenant
// can't find a name that collides with another's.
func Bundle(w v1alpha1.WorkloadReference) string {
	readable := strings.ToLower(w.Kind) + "-" + strings.ReplaceAll(w.Name, ".", "-")
	return cut(readable, 42) + "-" + Hash(20, w.Kind, w.Namespace, w.Name)
}

// WorkloadLabels identify a workload on its Bundles and revisions.
func WorkloadLabels(w v1alpha1.WorkloadReference) map[string]string {
	return map[string]string{
		v1alpha1.LabelKind:      w.Kind,
		v1alpha1.LabelNamespace: w.Namespace,
		v1alpha1.LabelName:      w.Name,
	}
}

// PodLabels are in the selector of every workload, so that no two selectors overlap.
func PodLabels(w v1alpha1.WorkloadReference) map[string]string {
	return map[string]string{v1alpha1.LabelKind: w.Kind, v1alpha1.LabelName: w.Name}
}

// HasLabels reports whether have includes every label of want.
func HasLabels(have, want map[string]string) bool {
	for key, value := range want {
		if have[key] != value {
			return false
		}
	}
	return true
}

// Shorten returns name if it has at most limit characters, and otherwise its start and a hash of the whole.
func Shorten(name string, limit int) string {
	const digits = 8
	if len(name) <= limit {
		return name
	}
	return cut(name, limit-digits-1) + "-" + Hash(digits, name)
}

// Hash returns that many hex digits, at most 64, which identify the sequence of parts.
func Hash(digits int, parts ...string) string {
	var framed []byte
	for _, p := range parts {
		framed = fmt.Appendf(framed, "%d:%s", len(p), p)
	}
	sum := sha256.Sum256(framed)
	return hex.EncodeToString(sum[:])[:digits]
}

func cut(name string, limit int) string {
	return strings.TrimRight(name[:min(len(name), limit)], "-.")
}
