package edit

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Cordon is a change after which a RemoteCluster gets no more replicas.
func Cordon(cluster *unstructured.Unstructured) error {
	return taint(cluster, v1alpha1.TaintCordon, clusterv1.TaintEffectNoSelectIfNew)
}

// Drain is a change after which its replicas move off.
func Drain(cluster *unstructured.Unstructured) error {
	return taint(cluster, v1alpha1.TaintDrain, clusterv1.TaintEffectNoSelect)
}

// Uncordon is a change that undoes both, and leaves other taints alone.
func Uncordon(cluster *unstructured.Unstructured) error {
	taints, found, err := unstructured.NestedSlice(cluster.Object, "spec", "taints")
	if !found {
		return err
	}
	return unstructured.SetNestedSlice(cluster.Object, slices.DeleteFunc(taints, func(t any) bool {
		key := fieldOf(t, "key")
		return key == v1alpha1.TaintCordon || key == v1alpha1.TaintDrain
	}), "spec", "taints")
}

// taint leaves timeAdded to the hub, by whose clock tolerations run out.
func taint(cluster *unstructured.Unstructured, key string, effect clusterv1.TaintEffect) error {
	taints, _, err := unstructured.NestedSlice(cluster.Object, "spec", "taints")
	if err != nil || slices.ContainsFunc(taints, func(t any) bool { return fieldOf(t, "key") == key && fieldOf(t, "effect") == string(effect) }) {
		return err
	}
	return unstructured.SetNestedSlice(cluster.Object, append(taints, map[string]any{"key": key, "effect": string(effect)}), "spec", "taints")
}

func fieldOf(taint any, name string) string {
	fields, _ := taint.(map[string]any)
	value, _ := fields[name].(string)
	return value
}
