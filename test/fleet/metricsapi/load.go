// Package metricsapi gives a spoke the API metrics.k8s.io: from the real metrics-server, or from a stand-in.
// No container runs, so either way the usage comes from a Load.
package metricsapi

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/test/fleet"
)

// MemoryBytes is what every container uses.
const MemoryBytes = 8 << 20

// Load is the work that a fleet's pods share, as if behind one load balancer.
type Load struct {
	spokes []*fleet.Spoke

	mu        sync.Mutex
	milliCPUs map[string]int64
}

// NewLoad returns a Load with no work.
func NewLoad(spokes ...*fleet.Spoke) *Load {
	return &Load{spokes: spokes, milliCPUs: map[string]int64{}}
}

// Set gives a namespace that much work. Its ready pods on all the spokes take equal parts, in their first containers.
func (l *Load) Set(namespace string, milliCPUs int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.milliCPUs[namespace] = milliCPUs
}

// sample is what one container uses now.
type sample struct {
	pod       *corev1.Pod
	container string
	cores     float64
}

// samplesOn returns the samples of one spoke, with those of each pod together.
func (l *Load) samplesOn(ctx context.Context, on *fleet.Spoke) (samples []sample, err error) {
	l.mu.Lock()
	work := maps.Clone(l.milliCPUs)
	l.mu.Unlock()
	for namespace, milliCPUs := range work {
		var own []corev1.Pod
		total := 0
		for _, spoke := range l.spokes {
			var pods corev1.PodList
			if err := spoke.Client.List(ctx, &pods, client.InNamespace(namespace)); err != nil {
				return nil, err
			}
			serving := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !serves(&pod) })
			if total += len(serving); spoke == on {
				own = serving
			}
		}
		for i := range own {
			cores := float64(milliCPUs) / 1000 / float64(total)
			for _, c := range own[i].Spec.Containers {
				// metrics-server drops a pod that has a container with no CPU time at all.
				samples = append(samples, sample{pod: &own[i], container: c.Name, cores: max(cores, 1e-6)})
				cores = 0
			}
		}
	}
	return samples, nil
}

func serves(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
