// Package exporter serves a program's Prometheus metrics. docs/metrics.md lists them.
package exporter

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/flotilla-fleet/flotilla/internal/version"
)

// scrapeTimeout is less than the ten seconds that Prometheus gives a scrape by default.
const scrapeTimeout = 5 * time.Second

var (
	leader    = NewGauge("flotilla_leader", "1 on the replica that acts, and 0 on a standby.", "program")
	buildInfo = NewGauge("flotilla_build_info", "Always 1. Its labels give the version.", "program", "version")
)

// Gauge describes a value that is computed for each scrape, so that a series ends when its object is deleted.
type Gauge struct{ desc *prometheus.Desc }

// NewGauge describes a gauge.
func NewGauge(name, help string, labels ...string) Gauge {
	return Gauge{prometheus.NewDesc(name, help, labels, nil)}
}

// Scrape collects the samples of one scrape.
type Scrape struct{ samples []prometheus.Metric }

// Set adds a sample, with label values in the order of NewGauge.
func (s *Scrape) Set(g Gauge, value float64, labels ...string) {
	sample, err := prometheus.NewConstMetric(g.desc, prometheus.GaugeValue, value, labels...)
	if err != nil {
		sample = prometheus.NewInvalidMetric(g.desc, err)
	}
	s.samples = append(s.samples, sample)
}

// SetBool adds a sample of 1 or 0.
func (s *Scrape) SetBool(g Gauge, value bool, labels ...string) {
	if value {
		s.Set(g, 1, labels...)
	} else {
		s.Set(g, 0, labels...)
	}
}

// Reader reads the gauges that only the leader knows. If it fails, none of them is served.
type Reader func(context.Context, *Scrape) error

// Serve has mgr serve /metrics, whether or not it is the leader. An address that is empty or "0" serves nothing.
func Serve(mgr manager.Manager, program, address string, read Reader) error {
	if address == "" || address == "0" {
		return nil
	}
	// A registry for each run, since one process may run several hubs or agents.
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{program: program, elected: mgr.Elected(), read: read})
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{registry, ctrlmetrics.Registry}, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(logr.ToSlogHandler(mgr.GetLogger()), slog.LevelError),
		// Anyone who reaches the port may scrape, and each scrape walks the caches.
		MaxRequestsInFlight: 4,
	}))
	return mgr.Add(&manager.Server{
		Name: "metrics", ShutdownTimeout: new(scrapeTimeout),
		Server: &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: scrapeTimeout, WriteTimeout: 6 * scrapeTimeout, IdleTimeout: 2 * time.Minute},
	})
}

type collector struct {
	program string
	elected <-chan struct{}
	read    Reader
}

// Describe sends nothing, because the set of metrics depends on whether this replica is the leader.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	var s Scrape
	isLeader := c.isLeader()
	if isLeader {
		ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
		defer cancel()
		if err := c.read(ctx, &s); err != nil {
			// A partial count would look like a complete count.
			s.samples = []prometheus.Metric{prometheus.NewInvalidMetric(leader.desc, fmt.Errorf("reading the leader's gauges: %w", err))}
		}
	}
	s.SetBool(leader, isLeader, c.program)
	s.Set(buildInfo, 1, c.program, version.String())
	for _, sample := range s.samples {
		out <- sample
	}
}

func (c collector) isLeader() bool {
	select {
	case <-c.elected:
		return true
	default:
		return false
	}
}
