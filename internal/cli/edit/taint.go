package edit

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Cordon adds the taint that keeps new replicas off a RemoteCluster.
func Cordon(cluster *unstructured.Unstructured) error {
	return taint(cluster, v1alpha1.TaintCordon, clusterv1.TaintEffectNoSelectIfNew)
}

// Drain adds the taint that moves a RemoteCluster's replicas elsewhere.
func Drain(cluster *unstructured.Unstructured) error {
	return taint(cluster, v1alpha1.TaintDrain, clusterv1.TaintEffectNoSelect)
}

// Uncordon removes the cordon and drain taints, and leaves other taints alone.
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

// taint adds a taint. The hub sets timeAdded, because tolerations expire by the hub's clock.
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
