// Package simulated stands in for agents, where there can't be a cluster for each. Towards the hub
// each does what a real agent does, with its own token and connection: it keeps the same four watches,
// claims its name, sends heartbeats, and reports capacity, usage and bundle state. It applies nothing, and its pods are
// ready at once.
package simulated

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Agent is one simulated agent.
type Agent struct {
	Name string
	// Failures counts the calls that failed. Each is tried again.
	Failures atomic.Int64

	hub     client.WithWatch
	stopped context.CancelFunc

	mu sync.Mutex
	// period is the time between heartbeats.
	period time.Duration
	// unpaced is true if every change of capacity is reported at the next heartbeat.
	unpaced bool
	// occupied is how many CPUs other people's pods request.
	occupied int64
	// pods counts what runs, by Bundle.
	pods map[string]int32
	// asking says which Bundles ask for usage.
	asking map[string]bool
}

// Start connects an agent with config, which must be its own, and runs it until Stop or until ctx ends.
func Start(ctx context.Context, name string, config *rest.Config, mapper meta.RESTMapper, beat time.Duration) (*Agent, error) {
	config = process.Config(config, names.Agent)
	// Without a dialer of its own, it would share a connection with the others.
	config.Dial = new(net.Dialer).DialContext
	hub, err := client.NewWithWatch(config, client.Options{Scheme: process.Scheme, Mapper: mapper})
	if err != nil {
		return nil, err
	}
	a := &Agent{Name: name, hub: hub, period: beat, pods: map[string]int32{}, asking: map[string]bool{}}
	ctx, a.stopped = context.WithCancel(ctx)
	own := client.InNamespace(names.ClusterNamespace(name))
	var once sync.Once
	go a.watch(ctx, &v1alpha1.RemoteClusterList{}, func(e watch.Event) {
		if rc, ok := e.Object.(*v1alpha1.RemoteCluster); ok && rc.Spec.ClusterID == a.id() {
			once.Do(func() { go a.beat(ctx) })
		}
	}, client.MatchingFields{"metadata.name": name})
	go a.watch(ctx, &v1alpha1.BundleList{}, func(e watch.Event) {
		if b, ok := e.Object.(*v1alpha1.Bundle); ok && e.Type != watch.Deleted && b.Status.ObservedGeneration != b.Generation {
			a.Run(b.Name, b.Spec.Replicas)
			a.setAsking(b.Name, b.Spec.ReportUsage != nil && !b.Spec.Remove)
			a.retry(ctx, func(ctx context.Context) error {
				return client.IgnoreNotFound(statuswriter.Replace(ctx, hub, b, stateOf(name, b)))
			})
		}
	}, own)
	go a.watch(ctx, &corev1.SecretList{}, func(watch.Event) {}, own)
	go a.watch(ctx, &coordinationv1.LeaseList{}, func(watch.Event) {}, own, client.MatchingFields{"metadata.name": names.Agent})
	go a.reportUsage(ctx)
	go describe(ctx, a, map[string]string{"claimedBy": a.id()})
	return a, nil
}

// Stop makes the cluster fall silent.
func (a *Agent) Stop() { a.stopped() }

// Occupy sets how many CPUs other people's pods request.
func (a *Agent) Occupy(cpus int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.occupied = cpus
}

// SetPeriod changes the time between heartbeats, from the next on.
func (a *Agent) SetPeriod(period time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.period = period
}

// ReportEveryChange makes it report its capacity as release 1's agent does.
func (a *Agent) ReportEveryChange() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unpaced = true
}

func (a *Agent) pace() (period time.Duration, unpaced bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.period, a.unpaced
}

// Run sets how many pods run under a name.
func (a *Agent) Run(name string, pods int32) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pods[name] = pods
}

func (a *Agent) id() string { return "simulated-" + a.Name }

// retry tries each second, until it works or the agent stops.
func (a *Agent) retry(ctx context.Context, call func(context.Context) error) {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		bounded, cancel := context.WithTimeout(ctx, process.CallTimeout)
		defer cancel()
		err := call(bounded)
		if err != nil && ctx.Err() == nil {
			a.Failures.Add(1)
		}
		return err == nil, nil
	})
}

// watch starts from the present objects each time that it connects.
func (a *Agent) watch(ctx context.Context, kind client.ObjectList, handle func(watch.Event), opts ...client.ListOption) {
	opts = append(opts, &client.ListOptions{Raw: &metav1.ListOptions{AllowWatchBookmarks: true}})
	a.retry(ctx, func(context.Context) error {
		watcher, err := a.hub.Watch(ctx, kind, opts...)
		if err != nil {
			return err
		}
		defer watcher.Stop()
		for event := range watcher.ResultChan() {
			if event.Type != watch.Bookmark {
				handle(event)
			}
		}
		return errors.New("the watch ended")
	})
}

func (a *Agent) beat(ctx context.Context) {
	var reported v1alpha1.Capacity
	var pacer capacity.Pacer
	lease := metav1.ObjectMeta{Namespace: names.ClusterNamespace(a.Name), Name: names.Agent}
	describe(ctx, a, v1alpha1.ClusterReport{
		Version: "simulated", AgentVersion: "simulated", Nodes: nodes, Protocol: v1alpha1.Protocol, Features: []v1alpha1.Feature{v1alpha1.FeatureManifests, v1alpha1.FeatureUsage},
	})
	// Real agents' heartbeats aren't in step.
	period, _ := a.pace()
	for next := rand.N(period); ctx.Err() == nil; next = period {
		var unpaced bool
		if period, unpaced = a.pace(); unpaced {
			pacer = capacity.Pacer{}
		}
		if now := a.capacity(); pacer.Due(&reported, &now) {
			describe(ctx, a, now)
			reported = now
		}
		a.retry(ctx, func(ctx context.Context) error {
			patch := fmt.Appendf(nil, `{"spec":{"holderIdentity":%q,"renewTime":%q}}`, a.id(), time.Now().UTC().Format(metav1.RFC3339Micro))
			return a.hub.Patch(ctx, &coordinationv1.Lease{ObjectMeta: lease}, client.RawPatch(types.MergePatchType, patch))
		})
		select {
		case <-ctx.Done():
		case <-time.After(next):
		}
	}
}

// describe sets part of the RemoteCluster's status.
func describe[T any](ctx context.Context, a *Agent, part T) {
	a.retry(ctx, func(ctx context.Context) error {
		patch, err := json.Marshal(map[string]T{"status": part})
		if err != nil {
			return err
		}
		return a.hub.Status().Patch(ctx, &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{Name: a.Name}}, client.RawPatch(types.MergePatchType, patch))
	})
}
