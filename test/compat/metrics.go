package compat

import (
	"io"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metrics is what dashboards and alerts rely on in one program's /metrics.
type Metrics struct {
	// Families holds Flotilla's own metrics by name. The libraries' names are theirs to change.
	Families map[string]Family
	// Controllers lists the values of the label "controller", which Flotilla chooses.
	Controllers []string
}

// Family describes a metric.
type Family struct {
	Type   string
	Labels []string
}

// ReadMetrics reads a scrape in Prometheus' text format.
func ReadMetrics(scrape io.Reader) (Metrics, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(scrape)
	if err != nil {
		return Metrics{}, err
	}
	metrics, controllers := Metrics{Families: map[string]Family{}}, map[string]bool{}
	for name, family := range families {
		labels := map[string]bool{}
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				labels[label.GetName()] = true
				if label.GetName() == "controller" {
					controllers[label.GetValue()] = true
				}
			}
		}
		if strings.HasPrefix(name, "flotilla_") {
			metrics.Families[name] = Family{Type: strings.ToLower(family.GetType().String()), Labels: sortedKeys(labels)}
		}
	}
	metrics.Controllers = sortedKeys(controllers)
	return metrics, nil
}

// CompareMetrics lists the changes to a program's metrics that could break a query.
func CompareMetrics(program string, before, after Metrics) []string {
	var f findings
	for _, name := range sortedKeys(before.Families) {
		where, old := program+" "+name, before.Families[name]
		now, ok := after.Families[name]
		if !ok {
			f.addf(where, "removed")
			continue
		}
		f.changed(where, "type", old.Type, now.Type)
		// A new label breaks queries too: it splits series, and operators no longer match them.
		f.changed(where, "labels", strings.Join(old.Labels, ","), strings.Join(now.Labels, ","))
	}
	f.removed(program, "controller", before.Controllers, after.Controllers)
	return f
}
