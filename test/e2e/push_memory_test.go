package e2e

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub"
)

var measurePush = flag.Bool("push.memory", false, "Measure the hub's memory for each cluster in push mode.")

// liveKiB is the heap and the stacks that a collection leaves.
func liveKiB() int {
	// The second collection empties the pools that the first one aged.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int((stats.HeapAlloc + stats.StackInuse) >> 10)
}

// hubInProcess runs the hub inside the test, until the test ends.
func (s *story) hubInProcess() {
	s.Helper()
	cfg, err := s.fleet.Hub.Controller.Config(s.ctx)
	s.must(err)
	s.stop(s.fleet.Hub.Controller)
	s.inProcess(func(ctx context.Context) error { return hub.Run(ctx, cfg, hub.Options{}) })
}

func TestMemoryOfAPushCluster(t *testing.T) {
	if !*measurePush {
		t.Skip("it is a measurement, and must run alone: -run MemoryOfAPush -push.memory -v")
	}
	const pods = 1000
	s := begin(t)
	s.hubInProcess()
	s.create("Runner", "w", "image: v1, replicas: 3").awaitReady(oneEach)
	pull := liveKiB()
	for _, spoke := range s.fleet.Spokes {
		s.switchToPush(spoke.Name, spoke.Config.Host, func() {})
	}
	push := liveKiB()

	s.Cleanup(func() {
		s.must(s.spoke(eu1).DeleteAllOf(s.ctx, &corev1.Pod{}, client.InNamespace(s.ns), client.GracePeriodSeconds(0)))
	})
	for i := range pods {
		pod := s.barePod(fmt.Sprint("pod-", i), "web")
		pod.Spec.NodeName = fmt.Sprintf("%s-node-%d", eu1, 1+i%2)
		s.must(s.spoke(eu1).Create(s.ctx, pod))
	}
	s.apply("{kind: ResourceBundleState, metadata: {name: state}, spec: {selector: {matchLabels: {tier: web}}}}")
	s.awaitState(v1alpha1.ReasonReady, pods, pods, 0)

	perCluster, perThousand := (push-pull)/len(s.fleet.Spokes), liveKiB()-push
	t.Logf("%d KiB with no push cluster, %d KiB more for each, and %d KiB for %d pods", pull, perCluster, perThousand, pods)
	if perCluster > 10<<10 || perThousand > 10<<10 {
		t.Error("that is over 10 MiB")
	}
}
