package metricsapi

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-fleet/flotilla/test/fleet"
)

// ServeStandIn gives a spoke one version of the API. Unlike metrics-server, it has a sample as soon as a pod is ready.
func ServeStandIn(ctx context.Context, f *fleet.Fleet, spoke *fleet.Spoke, version string, load *Load) (StopFunc, error) {
	return Serve(ctx, f, spoke, version, func(w http.ResponseWriter, r *http.Request) {
		selector, err := labels.Parse(r.URL.Query().Get("labelSelector"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		samples, err := load.samplesOn(r.Context(), spoke)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		var pods, containers []string
		for i, s := range samples {
			if namespace := r.PathValue("namespace"); namespace != "" && namespace != s.pod.Namespace || !selector.Matches(labels.Set(s.pod.Labels)) {
				continue
			}
			containers = append(containers, fmt.Sprintf(`{"name": %q, "usage": {"cpu": "%.0fn", "memory": "%d"}}`, s.container, s.cores*1e9, MemoryBytes))
			if i+1 == len(samples) || samples[i+1].pod != s.pod {
				pods = append(pods, fmt.Sprintf(`{"metadata": {"namespace": %q, "name": %q}, "timestamp": %q, "window": "0s", "containers": [%s]}`,
					s.pod.Namespace, s.pod.Name, time.Now().UTC().Format(time.RFC3339), strings.Join(containers, ",")))
				containers = nil
			}
		}
		answerf(w, `{"apiVersion": %q, "kind": "PodMetricsList", "metadata": {}, "items": [%s]}`, group+"/"+version, strings.Join(pods, ","))
	})
}

// Serve gives a spoke one version of the API, in which listPods answers every list of pods.
func Serve(ctx context.Context, f *fleet.Fleet, spoke *fleet.Spoke, version string, listPods http.HandlerFunc) (StopFunc, error) {
	groupVersion := group + "/" + version
	mux := http.NewServeMux()
	mux.HandleFunc("GET /apis/"+groupVersion+"/pods", listPods)
	mux.HandleFunc("GET /apis/"+groupVersion+"/namespaces/{namespace}/pods", listPods)
	mux.HandleFunc("GET /apis/"+groupVersion, func(w http.ResponseWriter, _ *http.Request) {
		answerf(w, `{"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": %q, "resources": [
			{"name": "pods", "namespaced": true, "kind": "PodMetrics", "verbs": ["list"]}]}`, groupVersion)
	})
	server, port := listen(mux)
	return register(ctx, f, spoke, version, port, func() {
		server.CloseClientConnections()
		server.Close()
	})
}

func answerf(w http.ResponseWriter, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, format, args...)
}
