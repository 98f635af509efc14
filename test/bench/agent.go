package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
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
		if err := pause(ctx, 2*defaultHeartbeatSeconds*time.Second); err != nil {
			return err
		}
		b.record(ctx, "agent-full", programProfiler(spoke.Agent), time.Second)
		grown, err := costOf(spoke.Agent.PID())
		if err != nil {
			return err
		}
		b.say("Restarting the agent")
		if err := pause(ctx, 2*time.Second); err != nil {
			return err
		}
		back, err := restartAgent(ctx, f, spoke)
		if err := errors.Join(err, pause(ctx, 2*defaultHeartbeatSeconds*time.Second)); err != nil {
			return err
		}
		restarted, err := costOf(spoke.Agent.PID())
		t := b.results.table("One agent with %d workloads, among %d pods on %d nodes", agentWorkloads, agentPods, agentNodes)
		t.add(figure{"Peak resident memory", grown.peak, "MiB", new(120.0), ""})
		t.add(figure{"The same after a restart", restarted.peak, "MiB", new(120.0), ""})
		t.add(figure{"From that restart to its first heartbeat", back.Seconds(), "s", nil, "it reports on every Bundle first"})
		return err
	})
}

func restartAgent(ctx context.Context, f *fleet.Fleet, spoke *fleet.Spoke) (time.Duration, error) {
	if err := spoke.Agent.Stop(); err != nil {
		return 0, err
	}
	start, key := time.Now(), client.ObjectKey{Namespace: names.ClusterNamespace(spoke.Name), Name: names.Agent}
	beat, err := watchCondition(ctx, &f.Hub.Cluster, key.Namespace, &coordinationv1.Lease{}, func(l *coordinationv1.Lease) bool {
		return l.Spec.RenewTime != nil && l.Spec.RenewTime.After(start)
	})
	if err := errors.Join(err, spoke.Agent.Start(ctx)); err != nil {
		return 0, err
	}
	end, err := beat.await(ctx, start, key)
	return end.Sub(start), err
}

// crowd fills a spoke with pods that aren't Flotilla's, and returns once all run.
func crowd(ctx context.Context, c client.Client) error {
	node := func(i int) string { return fmt.Sprintf("node-%d", i%agentNodes) }
	if err := inParallel(ctx, agentNodes, func(ctx context.Context, i int) error { return c.Create(ctx, kubelet.Node(node(i))) }); err != nil {
		return err
	}
	// It stands for their ReplicaSets, whose controller would only slow this down.
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: neighbours, Name: "owner"}}
	if err := c.Create(ctx, owner); err != nil {
		return err
	}
	err := inParallel(ctx, agentPods-agentWorkloads, func(ctx context.Context, i int) error { return c.Create(ctx, neighbour(i, node(i), owner)) })
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 5*time.Second, true, func(ctx context.Context) (bool, error) {
		var pending corev1.PodList
		err := c.List(ctx, &pending, client.MatchingFields{"status.phase": string(corev1.PodPending)}, client.Limit(1))
		return len(pending.Items) == 0, err
	})
}

// neighbour is one of ten pods of a service, with a sidecar and requests of its own.
// It names its node, which spares the scheduler.
func neighbour(i int, node string, owner *corev1.ConfigMap) *corev1.Pod {
	app := fmt.Sprintf("service-%d", i/10)
	container := func(name string) corev1.Container {
		return corev1.Container{
			Name: name, Image: "example.com/" + name + ":1", Args: []string{"--listen=:8080", "--log-format=json"},
			Env: []corev1.EnvVar{{Name: "SERVICE", Value: app}, {Name: "REGION", Value: "eu"}},
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: *resource.NewQuantity(int64(64+i/10)<<20, resource.BinarySI),
			}},
		}
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: neighbours, Name: fmt.Sprintf("%s-%d", app, i), Annotations: map[string]string{"prometheus.io/scrape": "true"},
			Labels:          map[string]string{"app.kubernetes.io/name": app, "app.kubernetes.io/part-of": "shop", "pod-template-hash": "5d8f7c9b64"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{container("main"), container("proxy")}},
	}
}
