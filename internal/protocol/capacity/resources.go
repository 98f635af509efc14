// Package capacity summarizes the free capacity of a spoke's nodes in a report of bounded size, computes from
// such a report how many pods fit, and tracks the capacity that plans have reserved. It calls no API server.
package capacity

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const (
	// maxAmount is more than any node has, and small enough that many can be added without overflow.
	maxAmount = 1 << 52
	// maxResourceName is the schema's bound.
	maxResourceName = 96
)

// Amounts has CPU in millicores, and every other resource in its own unit.
type Amounts map[corev1.ResourceName]int64

// Requests returns what the scheduler reserves for a pod. It accepts a template's spec too,
// and defaults a missing request to the limit, as the API server does for a pod.
func Requests(spec *corev1.PodSpec) Amounts {
	pod := corev1.Pod{Spec: *spec}
	pod.Spec.Containers, pod.Spec.InitContainers = withRequests(spec.Containers), withRequests(spec.InitContainers)
	amounts := AmountsOf(resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{}))
	amounts[corev1.ResourcePods] = 1
	return amounts
}

func withRequests(containers []corev1.Container) []corev1.Container {
	containers = slices.Clone(containers)
	for i := range containers {
		if r := &containers[i].Resources; len(r.Limits) > 0 {
			requests := maps.Clone(r.Limits)
			maps.Copy(requests, r.Requests)
			r.Requests = requests
		}
	}
	return containers
}

// AmountsOf converts quantities. It leaves out those that aren't positive, and caps the rest so that sums don't overflow.
func AmountsOf(list corev1.ResourceList) Amounts {
	amounts := make(Amounts, len(list)+1)
	for name, q := range list {
		var scale resource.Scale
		if name == corev1.ResourceCPU {
			scale = resource.Milli
		}
		switch {
		case q.Sign() <= 0:
		case q.AsApproximateFloat64() >= maxAmount*math.Pow10(int(scale)):
			amounts[name] = maxAmount
		default:
			amounts[name] = q.ScaledValue(scale)
		}
	}
	return amounts
}

func (a Amounts) add(b Amounts) {
	for name, n := range b {
		a[name] += min(n, math.MaxInt64-a[name])
	}
}

// take subtracts the requests of that many pods, down to zero.
func (a Amounts) take(requests Amounts, pods int64) {
	for name, n := range requests {
		if a[name] -= n * pods; a[name] <= 0 {
			delete(a, name)
		}
	}
}

// podsThatFit returns how many pods with these requests fit in a.
func (a Amounts) podsThatFit(requests Amounts) int64 {
	pods := int64(maxPods)
	for name, n := range requests {
		pods = min(pods, a[name]/n)
	}
	return pods
}

func (a Amounts) encode() v1alpha1.Resources {
	r := v1alpha1.Resources{MilliCPU: a[corev1.ResourceCPU], Memory: a[corev1.ResourceMemory], Pods: a[corev1.ResourcePods]}
	for name, n := range a {
		if !basic(name) && len(name) <= maxResourceName {
			r.Other = append(r.Other, v1alpha1.ResourceAmount{Name: string(name), Amount: n})
		}
	}
	slices.SortFunc(r.Other, func(x, y v1alpha1.ResourceAmount) int {
		return cmp.Or(cmp.Compare(importance(y.Name), importance(x.Name)), cmp.Compare(x.Name, y.Name))
	})
	r.Other = r.Other[:min(len(r.Other), v1alpha1.MaxOtherResources)]
	return r
}

// importance decides which resources stay in the report of a node that has too many. A higher value stays.
func importance(name string) int {
	switch {
	case strings.Contains(name, "gpu"):
		return 2
	case name == string(corev1.ResourceEphemeralStorage):
		return 1
	default:
		return 0
	}
}

func basic(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourcePods
}

// Decode reads the amounts in a report. It leaves out those that aren't positive.
func Decode(r v1alpha1.Resources) Amounts {
	a := Amounts{corev1.ResourceCPU: r.MilliCPU, corev1.ResourceMemory: r.Memory, corev1.ResourcePods: r.Pods}
	for _, other := range r.Other {
		a[corev1.ResourceName(other.Name)] = other.Amount
	}
	maps.DeleteFunc(a, func(_ corev1.ResourceName, n int64) bool { return n <= 0 })
	return a
}
