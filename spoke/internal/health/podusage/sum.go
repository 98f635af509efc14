// Package podusage sums pods' samples from metrics.k8s.io into a UsageReport, by the rules of a
// HorizontalPodAutoscaler. It is pure.
package podusage

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// These are the defaults of Kubernetes' own autoscaler.
const (
	// cpuInitializationPeriod is how long a pod's CPU may show its start-up, and not its load.
	cpuInitializationPeriod = 5 * time.Minute
	// initialReadinessDelay is how soon after its start a pod must have turned unready to count as never ready.
	initialReadinessDelay = 30 * time.Second
)

// Sample is what one pod used in the window that ends at Time.
type Sample struct {
	Time       time.Time
	Window     time.Duration
	Containers []ContainerSample
}

// ContainerSample is what one container used.
type ContainerSample struct {
	Name  string
	Usage corev1.ResourceList
}

// Entries returns a Bundle's entry for whole pods, and one for each container that it names. samples has
// the samples of the pods' namespace, by pod name.
func Entries(bundle string, request *v1alpha1.UsageRequest, pods []corev1.Pod, samples map[string]Sample, now time.Time) []v1alpha1.UsageEntry {
	var entries []v1alpha1.UsageEntry
	for _, container := range slices.Concat([]string{""}, request.Containers) {
		entry := v1alpha1.UsageEntry{Bundle: bundle, Container: container}
		for i := range pods {
			if pod := &pods[i]; Counts(pod) {
				addPod(&entry.CPU, corev1.ResourceCPU, container, pod, samples[pod.Name], now)
				addPod(&entry.Memory, corev1.ResourceMemory, container, pod, samples[pod.Name], now)
			}
		}
		entries = append(entries, entry)
	}
	return entries
}

// Counts reports whether a pod is part of its Bundle's entries.
func Counts(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !inspect.PodEnded(pod) }

// addPod adds one container of a pod to sum, or the whole pod if container is "".
func addPod(sum *v1alpha1.ResourceUsage, name corev1.ResourceName, container string, pod *corev1.Pod, sample Sample, now time.Time) {
	requested, lacking := requestOf(pod, name, container)
	if lacking != "" {
		// The least, so that the order of the pods doesn't change the report.
		sum.NoRequest = min(cmp.Or(sum.NoRequest, lacking), lacking)
	}
	group := &sum.Ready
	switch used, sampled := usageOf(sample, name, container); {
	case pod.Status.Phase == corev1.PodPending:
		group = &sum.Unready
	case !sampled:
		group = &sum.Missing
	case name == corev1.ResourceCPU && mayShowStartUp(pod, sample, now):
		group = &sum.Unready
	default:
		sum.Usage = add(sum.Usage, used)
	}
	group.Pods, group.Requests = min(group.Pods+1, v1alpha1.MaxUsagePods), add(group.Requests, requested)
}

// mayShowStartUp reports whether a sample of CPU may be that of a pod that isn't serving yet.
func mayShowStartUp(pod *corev1.Pod, sample Sample, now time.Time) bool {
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
	if i < 0 || pod.Status.StartTime == nil {
		return true
	}
	ready, started := pod.Status.Conditions[i], pod.Status.StartTime.Time
	unready, changed := ready.Status == corev1.ConditionFalse, ready.LastTransitionTime.Time
	if now.Sub(started) < cpuInitializationPeriod {
		return unready || sample.Time.Add(-sample.Window).Before(changed)
	}
	// A pod that was ready once may have turned unready under its load, which must count.
	return unready && changed.Sub(started) < initialReadinessDelay
}

func usageOf(sample Sample, name corev1.ResourceName, container string) (used int64, sampled bool) {
	for _, c := range sample.Containers {
		if container != "" && c.Name != container {
			continue
		}
		quantity, found := c.Usage[name]
		if !found {
			return 0, false
		}
		used, sampled = add(used, amount(name, quantity)), true
	}
	return used, sampled
}

// requestOf also names a container that has no request, if there is one.
func requestOf(pod *corev1.Pod, name corev1.ResourceName, container string) (requested int64, lacking string) {
	if whole := pod.Spec.Resources; whole != nil && container == "" {
		if quantity, found := whole.Requests[name]; found {
			return amount(name, quantity), ""
		}
	}
	count := func(c *corev1.Container) {
		if container != "" && c.Name != container {
			return
		}
		quantity, found := c.Resources.Requests[name]
		if requested = add(requested, amount(name, quantity)); !found {
			lacking = cmp.Or(lacking, c.Name)
		}
	}
	for i := range pod.Spec.Containers {
		count(&pod.Spec.Containers[i])
	}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			count(c)
		}
	}
	return requested, lacking
}

// amount converts to a report's unit, rounds up, and keeps within a report's bounds.
func amount(name corev1.ResourceName, quantity resource.Quantity) int64 {
	scale, limit := resource.Scale(0), float64(v1alpha1.MaxUsageAmount)
	if name == corev1.ResourceCPU {
		scale, limit = resource.Milli, limit/1000
	}
	switch {
	case quantity.Sign() <= 0:
		return 0
	case quantity.AsApproximateFloat64() >= limit:
		return v1alpha1.MaxUsageAmount
	default:
		return quantity.ScaledValue(scale)
	}
}

func add(a, b int64) int64 { return min(a+b, v1alpha1.MaxUsageAmount) }
