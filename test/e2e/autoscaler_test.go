package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

const externalMetrics = "external.metrics.k8s.io"

// jobQueue stands in for a metrics adapter such as KEDA's.
type jobQueue struct{ length, reads atomic.Int64 }

// serveJobQueue registers a jobQueue with the hub's API server, until the test ends.
func (e *testEnv) serveJobQueue() *jobQueue {
	queue, version := &jobQueue{}, externalMetrics+"/v1beta1"
	mux := http.NewServeMux()
	mux.HandleFunc("GET /apis/"+version, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": %q, "resources": [
			{"name": "queued_jobs", "namespaced": true, "kind": "ExternalMetricValueList", "verbs": ["get"]}]}`, version)
	})
	mux.HandleFunc("GET /apis/"+version+"/namespaces/"+e.ns+"/queued_jobs", func(w http.ResponseWriter, _ *http.Request) {
		queue.reads.Add(1)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": %q, "kind": "ExternalMetricValueList", "items": [{"metricName": "queued_jobs", "timestamp": %q, "value": "%d"}]}`,
			version, time.Now().UTC().Format(time.RFC3339), queue.length.Load())
	})
	server := httptest.NewTLSServer(mux)
	e.Cleanup(server.Close)
	address, err := url.Parse(server.URL)
	e.Must(err)

	e.apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: adapter}, spec: {type: ExternalName, externalName: %q}}`, address.Hostname()))
	e.apply(fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.%[1]s}, spec: {
		group: %[1]s, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true,
		service: {namespace: %s, name: adapter, port: %s}}}`, externalMetrics, e.ns, address.Port()))
	e.Cleanup(func() { e.kubectl("delete", "apiservice", "v1beta1."+externalMetrics) })
	return queue
}

// autoscale gives a Runner an autoscaler that acts at once, and returns a function that reads its status.
func (w workload) autoscale(target string) func() autoscalingv2.HorizontalPodAutoscalerStatus {
	w.env.apply(fmt.Sprintf(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: %[1]s}, spec: {
		scaleTargetRef: {apiVersion: flotilla.dev/v1alpha1, kind: Runner, name: %[1]s}, maxReplicas: 20,
		metrics: [{type: External, external: {metric: {name: queued_jobs}, target: %s}}],
		behavior: {scaleUp: {policies: [{type: Pods, value: 20, periodSeconds: 1}]}, scaleDown: {stabilizationWindowSeconds: 0}}}}`, w.name, target))
	w.env.Cleanup(func() { w.env.kubectl("delete", "hpa", w.name) })
	return func() autoscalingv2.HorizontalPodAutoscalerStatus {
		return get[autoscalingv2.HorizontalPodAutoscaler](w.env, w.env.hub, w.name).Status
	}
}

// The test is exclusive, because an APIService is part of every client's discovery.
func TestAnAutoscalerAtTheHubSetsTheCount(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	queue := e.serveJobQueue()
	w := e.create("Runner", "ci", "image: a, replicas: 3")
	w.awaitReady(shares{eu1: 1, eu2: 1, us1: 1})
	versions := w.record()

	queue.length.Store(90)
	status := w.autoscale(`{type: AverageValue, averageValue: "10"}`)
	w.awaitReady(shares{eu1: 3, eu2: 3, us1: 3})
	queue.length.Store(60)
	w.awaitReady(shares{eu1: 2, eu2: 2, us1: 2})
	e.Eventually("the autoscaler sees the fleet's pods", func() error {
		now := status()
		return errors.Join(check.Equal(now.CurrentReplicas, 6), check.Equal(now.DesiredReplicas, 6))
	})
	settled := queue.reads.Load()
	e.Eventually("it has looked three more times", func() error { return check.Equal(queue.reads.Load() >= settled+3, true) })

	var counts []int32
	for _, version := range versions() {
		counts = append(counts, version.Count())
	}
	e.Must(check.Equal(slices.Compact(counts), []int32{3, 9, 6}))
	e.Must(check.Equal(w.get().GetGeneration(), 3))

	// The manual says that a target which needs the pods can't work.
	status = e.create("Runner", "by-value", "image: a, replicas: 1").autoscale(`{type: Value, value: "10"}`)
	e.Eventually("the autoscaler finds no pods", func() error { return check.Contains(fmt.Sprint(status().Conditions), "no pods returned by selector") })
}
