package compat

import (
	"strings"
	"testing"
)

func TestCompareMetrics(t *testing.T) {
	const scrape = `# TYPE flotilla_workloads gauge
flotilla_workloads{kind="Runner",reason="Ready"} 1
flotilla_repairs_total 0
controller_runtime_reconcile_total{controller="runner"} 3
go_threads 9
`
	read := func(t *testing.T, text string) Metrics {
		metrics, err := ReadMetrics(strings.NewReader(text))
		must(t, err)
		return metrics
	}
	for _, c := range []struct{ name, from, to, want string }{
		{"a new metric", "go_threads 9", "go_threads 9\nflotilla_new 1", ""},
		{"other values, and labels in another order", `{kind="Runner",reason="Ready"} 1`, `{reason="Failing",kind="Runner"} 2`, ""},
		{"a library's metric", "go_threads", "go_os_threads", ""},
		{"a new controller", "go_threads 9", `workqueue_depth{controller="quota"} 0`, ""},

		{"renamed", "flotilla_repairs_total", "flotilla_fixes_total", "hub flotilla_repairs_total: removed"},
		{"type", "gauge", "counter", "hub flotilla_workloads: type changed from gauge to counter"},
		{"label removed", `,reason="Ready"`, "", "hub flotilla_workloads: labels changed from kind,reason to kind"},
		{"label added", "repairs_total", `repairs_total{spoke="a"}`, "hub flotilla_repairs_total: labels changed from none to spoke"},
		{"controller renamed", `"runner"`, `"runners"`, "hub: controller runner removed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			wantChanges(t, CompareMetrics("hub", read(t, scrape), read(t, edit(t, scrape, c.from, c.to))), c.want)
		})
	}
}
