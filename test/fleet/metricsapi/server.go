package metricsapi

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/test/fleet"
)

// pathAnnotation tells metrics-server where a node's metrics are. One server then plays all of a spoke's kubelets.
const pathAnnotation = "metrics.k8s.io/resource-metrics-path"

// ServeMetricsServer runs the real metrics-server for a spoke, with simulated kubelets to scrape.
func ServeMetricsServer(ctx context.Context, f *fleet.Fleet, spoke *fleet.Spoke, load *Load) (StopFunc, error) {
	var nodes corev1.NodeList
	if err := spoke.Client.List(ctx, &nodes); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	for i := range nodes.Items {
		node := &nodes.Items[i]
		path := "/nodes/" + node.Name + "/metrics/resource"
		mux.Handle("GET "+path, &kubelet{load: load, spoke: spoke, node: node.Name, started: time.Now()})
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, pathAnnotation, path)
		if err := spoke.Client.Patch(ctx, node, client.RawPatch(types.MergePatchType, patch)); err != nil {
			return nil, err
		}
	}
	kubelets, kubeletPort := listen(mux)
	port, stopServer, err := spoke.StartMetricsServer(ctx, kubeletPort)
	if err != nil {
		kubelets.Close()
		return nil, err
	}
	return register(ctx, f, spoke, "v1beta1", port, func() {
		stopServer()
		kubelets.Close()
	})
}

// kubelet serves one node's /metrics/resource. It takes a container's present usage to have held since the last scrape.
type kubelet struct {
	load    *Load
	spoke   *fleet.Spoke
	node    string
	started time.Time

	mu       sync.Mutex
	counters map[string]counter
}

type counter struct {
	cpuSeconds float64
	at         time.Time
}

func (k *kubelet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	samples, err := k.load.samplesOn(r.Context(), k.spoke)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	now, counters := time.Now(), map[string]counter{}
	write := func(series string, value float64) {
		_, _ = fmt.Fprintf(w, "%s %g %d\n", series, value, now.UnixMilli())
	}
	write("node_cpu_usage_seconds_total", now.Sub(k.started).Seconds())
	write("node_memory_working_set_bytes", 1<<30)
	for _, s := range samples {
		if s.pod.Spec.NodeName != k.node {
			continue
		}
		labels := fmt.Sprintf("{container=%q,namespace=%q,pod=%q}", s.container, s.pod.Namespace, s.pod.Name)
		started := s.pod.Status.StartTime.Time
		last, known := k.counters[labels]
		if !known {
			last.at = started
		}
		counters[labels] = counter{cpuSeconds: last.cpuSeconds + s.cores*now.Sub(last.at).Seconds(), at: now}
		write("container_cpu_usage_seconds_total"+labels, counters[labels].cpuSeconds)
		write("container_memory_working_set_bytes"+labels, MemoryBytes)
		write("container_start_time_seconds"+labels, float64(started.Unix()))
	}
	k.counters = counters
}
