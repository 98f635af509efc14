package apply

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// driftRepairs counts for the whole process, as controller-runtime's counters do.
var driftRepairs = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
	Name: "flotilla_drift_repairs_total", Help: "Times that an object on a spoke was put back after something else changed or deleted it.",
})
