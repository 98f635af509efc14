package view

import (
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// ReportsCapacity reports whether any cluster has reported its capacity.
func (f *Fleet) ReportsCapacity() bool {
	return slices.ContainsFunc(f.Clusters, func(c Cluster) bool { return c.Allocatable.MilliCPU > 0 })
}

// ExtendedResources lists, by name, the extended resources that some cluster offers, such as nvidia.com/gpu.
func (f *Fleet) ExtendedResources() []string {
	offered := sets.New[string]()
	for _, c := range f.Clusters {
		for _, other := range c.Allocatable.Other {
			if strings.Contains(other.Name, "/") && other.Amount > 0 {
				offered.Insert(other.Name)
			}
		}
	}
	return sets.List(offered)
}

// Usage is how much of one resource a cluster's pods have requested.
type Usage struct {
	// Allocatable is in millicores for CPU, and in bytes for memory. It is 0 if the cluster has none.
	Allocatable int64
	// Free is what no pod has requested, in the same unit.
	Free int64
	// Percent is rounded up, but is 100 only if nothing is free.
	Percent int64
}

// Usage returns the usage of cpu, memory or an extended resource.
func (c Cluster) Usage(resource corev1.ResourceName) Usage {
	allocatable := amountOf(c.Allocatable, resource)
	if allocatable <= 0 {
		return Usage{}
	}
	requested := max(0, allocatable-amountOf(c.Free, resource))
	percent := int64(math.Ceil(100 * float64(requested) / float64(allocatable)))
	if requested < allocatable {
		percent = min(percent, 99)
	}
	return Usage{Allocatable: allocatable, Free: allocatable - requested, Percent: percent}
}

func amountOf(r v1alpha1.Resources, resource corev1.ResourceName) int64 {
	switch resource {
	case corev1.ResourceCPU:
		return r.MilliCPU
	case corev1.ResourceMemory:
		return r.Memory
	default:
		if i := slices.IndexFunc(r.Other, func(a v1alpha1.ResourceAmount) bool { return a.Name == string(resource) }); i >= 0 {
			return r.Other[i].Amount
		}
		return 0
	}
}
