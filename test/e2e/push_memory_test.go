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
func (e *testEnv) hubInProcess() {
	e.Helper()
	cfg, err := e.fleet.Hub.Controller.Config(e.ctx)
	e.Must(err)
	e.stop(e.fleet.Hub.Controller)
	e.inProcess(func(ctx context.Context) error { return hub.Run(ctx, cfg, hub.Options{}) })
}

func TestMemoryOfAPushCluster(t *testing.T) {
	if !*measurePush {
		t.Skip("It is a measurement: go test ./test/e2e -run MemoryOfAPush -push.memory -v")
	}
	const pods = 1000
	e := newSerialEnv(t)
	e.hubInProcess()
	e.create("Runner", "w", "image: v1, replicas: 3").awaitReady(oneEach)
	pull := liveKiB()
	for _, spoke := range e.fleet.Spokes {
		e.switchToPush(spoke.Name, spoke.Config.Host, func() {})
	}
	push := liveKiB()

	e.Cleanup(func() {
		e.Must(e.spoke(eu1).DeleteAllOf(e.ctx, &corev1.Pod{}, client.InNamespace(e.ns), client.GracePeriodSeconds(0)))
	})
	for i := range pods {
		pod := e.barePod(fmt.Sprint("pod-", i), "web")
		pod.Spec.NodeName = fmt.Sprintf("%s-node-%d", eu1, 1+i%2)
		e.Must(e.spoke(eu1).Create(e.ctx, pod))
	}
	e.apply("{kind: ResourceBundleState, metadata: {name: state}, spec: {selector: {matchLabels: {tier: web}}}}")
	e.awaitState(v1alpha1.ReasonReady, pods, pods, 0)

	perCluster, perThousand := (push-pull)/len(e.fleet.Spokes), liveKiB()-push
	t.Logf("%d KiB with no push cluster, %d KiB more for each, and %d KiB for %d pods", pull, perCluster, perThousand, pods)
	if perCluster > 10<<10 || perThousand > 10<<10 {
		t.Error("that is over 10 MiB")
	}
}
