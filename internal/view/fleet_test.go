package view_test

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

func TestNewFleet(t *testing.T) {
	registered := decode[[]view.RemoteClusterObject](t, `
- {metadata: {name: eu-1, generation: 2}, spec: {kubeconfigSecretRef: {name: a}}, status: {observedGeneration: 1, conditions: [`+live+`]}}
- {metadata: {name: us-1}, status: {conditions: [`+silent+`]}}`)
	w := runner(t, `{status: {clusters: [{name: eu-1, replicas: 3, readyReplicas: 2}, {name: ap-1, replicas: 1, state: Silent}]}}`)
	workloads := overviewOf(w, w)
	for name, c := range map[string]struct {
		names []string
		in    view.FleetInput
		want  []string
		err   string
	}{
		"most urgent first":    {in: view.FleetInput{RemoteClusters: registered, Workloads: workloads}, want: []string{"us-1 Silent agent 0/0", "eu-1 Ready push 4/6"}},
		"by name":              {names: []string{"eu-1"}, in: view.FleetInput{RemoteClusters: registered}, want: []string{"eu-1 Ready push 0/0"}},
		"an unknown name":      {names: []string{"eu-1", "eu-9"}, in: view.FleetInput{RemoteClusters: registered}, err: "no cluster named eu-9:"},
		"from the shares only": {in: view.FleetInput{Limited: true, Workloads: workloads}, want: []string{"ap-1 Silent  0/2", "eu-1 Ready  4/6"}},
	} {
		t.Run(name, func(t *testing.T) {
			f, err := view.NewFleet(view.FleetScope{Names: c.names}, c.in)
			if expectError(t, err, c.err); err == nil {
				expectEqual(t, lists.Map(f.Clusters, func(c view.Cluster) string {
					return fmt.Sprintf("%s %s %s %d/%d", c.Name, c.State, c.Mode, c.ReadyReplicas, c.Replicas)
				}), c.want)
			}
		})
	}
}

func TestUsage(t *testing.T) {
	for name, c := range map[string]struct{ allocatable, free, percent int64 }{
		"none allocatable":           {0, 0, 0},
		"all free":                   {1000, 1000, 0},
		"more free than allocatable": {1000, 2000, 0},
		"a little rounds up":         {1000, 999, 1},
		"nearly full isn't full":     {1000, 1, 99},
		"full":                       {1000, 0, 100},
	} {
		t.Run(name, func(t *testing.T) {
			for resource, amount := range map[corev1.ResourceName]func(int64) v1alpha1.Resources{
				"cpu":    func(n int64) v1alpha1.Resources { return v1alpha1.Resources{MilliCPU: n} },
				"memory": func(n int64) v1alpha1.Resources { return v1alpha1.Resources{Memory: n} },
				"example.com/gpu": func(n int64) v1alpha1.Resources {
					return v1alpha1.Resources{Other: []v1alpha1.ResourceAmount{{Name: "example.com/gpu", Amount: n}}}
				},
			} {
				cluster := view.Cluster{Allocatable: amount(c.allocatable), Free: amount(c.free)}
				expectEqual(t, cluster.Usage(resource), view.Usage{Allocatable: c.allocatable, Free: min(c.free, c.allocatable), Percent: c.percent})
			}
		})
	}
}

func TestNewOrphans(t *testing.T) {
	registered := decode[[]v1alpha1.RemoteCluster](t, `
- {metadata: {name: eu-1}, status: {conditions: [`+live+`], orphanCount: 5, orphans: [{kind: Runner, namespace: a, name: ci}]}}
- {metadata: {name: us-1}, status: {conditions: [`+silent+`], orphanCount: 1, orphans: [{kind: WorkerPool, namespace: b, name: pool}]}}`)
	ci, pool := view.Orphan{Cluster: "eu-1", WorkloadReference: ref("Runner", "a", "ci")}, view.Orphan{Cluster: "us-1", WorkloadReference: ref("WorkerPool", "b", "pool")}
	for name, c := range map[string]struct {
		scope        view.OrphanScope
		want, onLive []view.Orphan
		err          string
	}{
		"all":                {want: []view.Orphan{ci, pool}, onLive: []view.Orphan{ci}},
		"by cluster":         {scope: view.OrphanScope{Clusters: []string{"us-1"}}, want: []view.Orphan{pool}, onLive: []view.Orphan{}},
		"by namespace":       {scope: view.OrphanScope{Namespace: "a"}, want: []view.Orphan{ci}, onLive: []view.Orphan{ci}},
		"by kind and name":   {scope: view.OrphanScope{Kinds: []view.Kind{{Name: "Runner"}}, Name: "pool"}, want: []view.Orphan{}, onLive: []view.Orphan{}},
		"an unknown cluster": {scope: view.OrphanScope{Clusters: []string{"eu-9"}}, err: "no cluster named eu-9"},
	} {
		t.Run(name, func(t *testing.T) {
			o, err := view.NewOrphans(c.scope, registered)
			if expectError(t, err, c.err); err == nil {
				expectEqual(t, o.Orphans, c.want)
				expectEqual(t, o.OnLiveClusters(), c.onLive)
			}
		})
	}
}

func TestVersions(t *testing.T) {
	var v view.Versions
	v.SetAgents(decode[[]view.Object[v1alpha1.RemoteClusterStatus]](t, `
- {metadata: {name: old}, status: {agentVersion: v1}}
- {metadata: {name: new}, status: {agentVersion: v2, protocol: 2, features: [Manifests]}}
- {metadata: {name: never-joined}}`))
	v.SetHubImage(decode[*appsv1.Deployment](t, `{spec: {template: {spec: {containers: [{name: `+names.Hub+`, image: "hub:2"}, {name: proxy, image: proxy}]}}}}`))
	expectEqual(t, v, view.Versions{
		HubImage: "hub:2", Agents: map[string][]string{"v1": {"old"}, "v2": {"new"}},
		Protocols: map[int32][]string{1: {"old"}, 2: {"new"}}, Features: map[string][]string{"Manifests": {"new"}},
	})
}
