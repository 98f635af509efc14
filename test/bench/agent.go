package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
)

const (
	agentWorkloads = 1000
	agentPods      = 20000
	agentNodes     = 200
	neighbours     = "neighbours"
)

// agent measures one real agent on a large spoke.
func (b *bench) agent(ctx context.Context) error {
	return b.onFleet(ctx, "agent", fleet.Options{Spokes: []fleet.SpokeSpec{{Name: "large"}}}, func(f *fleet.Fleet) error {
		spoke := f.Spokes[0]
		pools, err := followPools(ctx, f)
		if err := errors.Join(err, createNamespaces(ctx, f.Hub.Client, tenant), createNamespaces(ctx, spoke.Client, neighbours)); err != nil {
			return err
		}
		b.say("%d workloads on one spoke", agentWorkloads)
		if _, err := pools.run(ctx, func(_ int, p *v1alpha1.WorkerPool) { p.Spec.Replicas = 1 }, numbered(tenant, "pool", agentWorkloads)...); err != nil {
			return err
		}
		b.say("%d other pods", agentPods-agentWorkloads)
		b.record(ctx, "agent", programProfiler(spoke.Agent), time.Minute)
		if err := crowd(ctx, spoke.Client); err != nil {
			return err
		}
		if err := pause(ctx, 2*defaultBeat*time.Second); err != nil {
			return err
		}
		grown, err := costOf(spoke.Agent.PID())
		if err != nil {
			return err
		}
		b.say("Restarting the agent")
		if err := errors.Join(spoke.Agent.Stop(), spoke.Agent.Start(ctx)); err != nil {
			return err
		}
		b.record(ctx, "agent-restart", programProfiler(spoke.Agent), 2*defaultBeat*time.Second)
		if err := pause(ctx, 3*defaultBeat*time.Second); err != nil {
			return err
		}
		restarted, err := costOf(spoke.Agent.PID())
		t := b.results.table("One agent with %d workloads, among %d pods on %d nodes", agentWorkloads, agentPods, agentNodes)
		t.add(figure{"Peak resident memory", grown.peak, "MiB", new(300.0), ""})
		t.add(figure{"The same after a restart", restarted.peak, "MiB", new(300.0), fmt.Sprintf("%.1f s of CPU in its first 30 s", restarted.cpu)})
		return err
	})
}

// crowd fills a spoke with pods that aren't Flotilla's, and returns once all run.
func crowd(ctx context.Context, c client.Client) error {
	node := func(i int) string { return fmt.Sprintf("node-%d", i%agentNodes) }
	if err := inParallel(ctx, agentNodes, func(ctx context.Context, i int) error { return c.Create(ctx, kubelet.Node(node(i))) }); err != nil {
		return err
	}
	if err := inParallel(ctx, agentPods-agentWorkloads, func(ctx context.Context, i int) error { return c.Create(ctx, neighbour(i, node(i))) }); err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 5*time.Second, true, func(ctx context.Context) (bool, error) {
		var pending corev1.PodList
		err := c.List(ctx, &pending, client.MatchingFields{"status.phase": string(corev1.PodPending)}, client.Limit(1))
		return len(pending.Items) == 0, err
	})
}

// neighbour is a service with a sidecar. It names its node, which spares the scheduler.
func neighbour(i int, node string) *corev1.Pod {
	app := fmt.Sprintf("service-%d", i/10)
	container := func(name string) corev1.Container {
		return corev1.Container{
			Name: name, Image: "example.com/" + name + ":1", Args: []string{"--listen=:8080", "--log-format=json"},
			Env: []corev1.EnvVar{{Name: "SERVICE", Value: app}, {Name: "REGION", Value: "eu"}},
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi"),
			}},
		}
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: neighbours, Name: fmt.Sprintf("%s-%d", app, i), Annotations: map[string]string{"prometheus.io/scrape": "true"},
			Labels: map[string]string{"app.kubernetes.io/name": app, "app.kubernetes.io/part-of": "shop", "pod-template-hash": "5d8f7c9b64"},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{container("main"), container("proxy")}},
	}
}
