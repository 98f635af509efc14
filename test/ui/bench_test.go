package ui

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

const (
	clusterCount, workloadCount = 500, 2000
	sharesPerWorkload           = 5
	namespaceCount              = 40
	silentCluster               = 123
)

var regions = []string{"ap-east", "ap-south", "eu-north", "eu-west", "sa-east", "us-east", "us-west"}

// BenchmarkFirstView times the whole way from starting the plugin to a drawn overview, in a browser that is
// already open. No hub or agent runs: the benchmark writes their statuses into a bare API server.
func BenchmarkFirstView(b *testing.B) {
	ctx := b.Context()
	bin, err := binaries.Build(ctx, os.Stderr, "the plugin", binaries.PluginPackage)
	must(b, err)
	plugin := filepath.Join(bin, filepath.Base(binaries.PluginPackage))
	hub, err := controlplane.StartAPIServer(ctx, controlplane.Options{Name: "hub", Progress: os.Stderr})
	must(b, err)
	b.Cleanup(func() { must(b, hub.Stop()) })
	must(b, install.Hub(ctx, hub.Config, install.HubOptions{Image: "example.com/flotilla:v1"}))
	c, err := client.New(hub.Config, client.Options{Scheme: process.Scheme, Log: klog.Background()})
	must(b, err)
	var deployment appsv1.Deployment
	must(b, c.Get(ctx, client.ObjectKey{Namespace: names.HubNamespace, Name: names.Hub}, &deployment))
	deployment.Status = appsv1.DeploymentStatus{Replicas: 1, ReadyReplicas: 1, AvailableReplicas: 1}
	must(b, c.Status().Update(ctx, &deployment))

	tab := newBrowser(b)
	pictures := func(pages map[string]string) {
		url, stop := serve(b, plugin, hub.Kubeconfig)
		defer stop()
		for name, path := range pages {
			must(b, tab.run(chromedp.Navigate(url+path)))
			tab.screenshot(b, name)
		}
	}
	pictures(map[string]string{"empty": ""})
	must(b, writeLargeFleet(ctx, c))

	var whole, inBrowser []time.Duration
	for b.Loop() {
		started := time.Now()
		url, stop := serve(b, plugin, hub.Kubeconfig)
		opened := time.Now()
		must(b, tab.run(chromedp.Navigate(url)))
		// The second frame starts once the first has been drawn.
		_, err := evaluate[float64](tab, "new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
		whole, inBrowser = append(whole, time.Since(started)), append(inBrowser, time.Since(opened))
		b.StopTimer()
		summary, textErr := tab.text("#summary")
		must(b, err, textErr, check.Contains(summary, fmt.Sprint("of ", workloadCount), fmt.Sprint("of ", clusterCount)))
		stop()
		b.StartTimer()
	}
	b.ReportMetric(slices.Max(whole).Seconds(), "s-slowest")
	b.ReportMetric(slices.Max(inBrowser).Seconds(), "s-slowest-from-URL")
	pictures(map[string]string{"large": "", "large-region": "workloads?selector=region%3Dsa-east", "large-clusters": "clusters"})
}

func clusterName(i int) string {
	return fmt.Sprintf("%s-%d", regions[i%len(regions)], i/len(regions)+1)
}

func readyCondition(status metav1.ConditionStatus, reason, message string) []metav1.Condition {
	return []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: status, Reason: reason, Message: message, LastTransitionTime: metav1.Now(), ObservedGeneration: 1}}
}

func writeLargeFleet(ctx context.Context, c client.Client) error {
	for i := range namespaceCount {
		if err := c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("team-", i)}}); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	create := func(object client.Object, setStatus func()) {
		group.Go(func() error {
			if err := c.Create(ctx, object); err != nil {
				return err
			}
			setStatus()
			return c.Status().Update(ctx, object)
		})
	}
	for i := range clusterCount {
		rc := &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{
			Name: clusterName(i), Labels: map[string]string{"region": regions[i%len(regions)], "zone": string(rune('a' + i%6))},
		}}
		create(rc, func() { rc.Status = clusterStatus(i) })
	}
	for i := range workloadCount {
		w := &v1alpha1.Runner{ObjectMeta: metav1.ObjectMeta{Namespace: fmt.Sprint("team-", i%namespaceCount), Name: fmt.Sprint("app-", i)}}
		w.Spec.Image = "example.com/app:1"
		create(w, func() { w.Status = workloadStatus(i) })
	}
	return group.Wait()
}

func clusterStatus(i int) (s v1alpha1.RemoteClusterStatus) {
	s.Version, s.Nodes, s.Conditions = "v1.34.3", 12, readyCondition(metav1.ConditionTrue, v1alpha1.ReasonHeartbeat, "")
	s.Allocatable = v1alpha1.Resources{MilliCPU: 384_000, Memory: 1536 << 30, Pods: 1320}
	s.Free = v1alpha1.Resources{MilliCPU: int64(i*37%384) * 1000, Memory: int64(i*91%1536) << 30, Pods: 900}
	if i == silentCluster {
		s.Conditions = readyCondition(metav1.ConditionUnknown, v1alpha1.ReasonSilent, "No heartbeat has arrived. Its pods are left running.")
	}
	return s
}

// workloadStatus makes a few workloads fail, and those on the silent cluster unready.
func workloadStatus(i int) v1alpha1.FleetStatus {
	const replicas, revision = 2, "5d41402abc"
	s := v1alpha1.FleetStatus{
		ObservedGeneration: 1, Revision: revision, DesiredReplicas: replicas * sharesPerWorkload, Replicas: replicas * sharesPerWorkload,
		Conditions: readyCondition(metav1.ConditionTrue, v1alpha1.ReasonReady, "10 of 10 replicas ready."),
		Rollout:    &v1alpha1.RolloutStatus{Phase: v1alpha1.RolloutComplete, LastGoodRevision: revision},
	}
	for j := range sharesPerWorkload {
		cluster := (i + 97*j) % clusterCount
		share := v1alpha1.ClusterShare{Name: clusterName(cluster), Replicas: replicas, Revision: revision}
		switch {
		case cluster == silentCluster:
			share.State = v1alpha1.ShareSilent
			s.Conditions = readyCondition(metav1.ConditionUnknown, v1alpha1.ReasonClusterSilent, "8 of 10 replicas ready. "+share.Name+" is silent.")
		case i%700 == 1 && j == 0:
			share.State = v1alpha1.ShareFailing
			s.Conditions = readyCondition(metav1.ConditionFalse, v1alpha1.ReasonFailing, "8 of 10 replicas ready. OOMKilled on "+share.Name+": container app exceeded its memory limit.")
		default:
			share.State, share.ReadyReplicas, share.UpdatedReplicas = v1alpha1.ShareReady, replicas, replicas
		}
		s.Clusters, s.ReadyReplicas, s.UpdatedReplicas = append(s.Clusters, share), s.ReadyReplicas+share.ReadyReplicas, s.UpdatedReplicas+share.UpdatedReplicas
	}
	return s
}
