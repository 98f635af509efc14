package ui

import (
	"html/template"
	"net/url"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

const quotasPerPage = 12

// severityClasses each have a shape and a sign in parts.css, so that no state is told by colour alone.
var severityClasses = map[view.Severity]string{
	view.SeverityError: "bad", view.SeverityUnknown: "unknown", view.SeverityWaiting: "waiting", view.SeverityOK: "good",
}

// No function here returns template.HTML: the templates escape every value.
func parseTemplates(hub Hub) *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"class":         func(state string) string { return severityClasses[view.SeverityOf(state)] },
		"severityClass": func(s view.Severity) string { return severityClasses[s] },
		"age":           func(t time.Time) string { return duration.HumanDuration(max(0, time.Since(t))) },
		"until":         func(t time.Time) string { return duration.HumanDuration(max(0, time.Until(t))) },
		"count":         text.Count[int],
		"count32":       text.Count[int32],
		"argument":      view.Argument,
		"taint":         view.TaintText,
		"gauges":        gauges,
		"podSeverity":   podSeverity,
		"link":          link,
		"workloadLink":  workloadLink,
		"args":          func(values ...any) []any { return values },

		"fewWorkloads":     func(all []view.Workload) lists.Page[view.Workload] { return lists.PageOf(all, 1, namesPerNote) },
		"fewClusters":      func(all []view.Cluster) lists.Page[view.Cluster] { return lists.PageOf(all, 1, namesPerNote) },
		"pageOfQuotas":     func(all []view.Quota) lists.Page[view.Quota] { return lists.PageOf(all, 1, quotasPerPage) },
		"command":          hub.command,
		"remedy":           hub.remedy,
		"workloadCommands": hub.workloadCommands,
		"clusterCommands":  hub.clusterCommands,
	}).ParseFS(files, "templates/*.html"))
}

// link makes a relative URL from a route and pairs of names and values. It leaves out empty values.
func link(route string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i+1 < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return route + "?" + query.Encode()
}

func workloadLink(route string, ref v1alpha1.WorkloadReference, pairs ...string) string {
	return link(route, append(pairs, "kind", ref.Kind, "namespace", ref.Namespace, "name", ref.Name)...)
}

// gauge is how much of one resource a cluster's pods have requested.
type gauge struct {
	view.Usage
	Title, Free, Total string
}

// gauges returns CPU, memory, and then the cluster's extended resources.
func gauges(c view.Cluster) []gauge {
	of := func(title string, resource corev1.ResourceName, unit int64, suffix string) gauge {
		amount := func(n int64) string {
			// Rounding down never promises room that isn't there.
			return strconv.FormatFloat(float64(n/unit)+float64(n%unit*10/unit)/10, 'f', -1, 64) + suffix
		}
		usage := c.Usage(resource)
		return gauge{usage, title, amount(usage.Free), amount(usage.Allocatable)}
	}
	all := []gauge{of("CPU", corev1.ResourceCPU, 1000, " cores"), of("Memory", corev1.ResourceMemory, 1<<30, " GiB")}
	for _, name := range (&view.Fleet{Clusters: []view.Cluster{c}}).ExtendedResources() {
		all = append(all, of(name, corev1.ResourceName(name), 1, ""))
	}
	return all
}
