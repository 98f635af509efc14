package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/prometheus/procfs"
)

// results is the content of results.json.
type results struct {
	Machine string   `json:"machine"`
	Tables  []*table `json:"tables"`
	// tenth is what the full size is compared with.
	tenth *cost
}

type table struct {
	Title   string `json:"title"`
	Figures []row  `json:"figures"`
}

type row struct {
	figure
	// Baseline is release 1's value in the same run.
	Baseline *float64 `json:"baseline,omitempty"`
	// AtMostOfBaseline is a target for the ratio to that.
	AtMostOfBaseline float64 `json:"atMostOfBaseline,omitempty"`
}

type figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit,omitempty"`
	// AtMost is the target, if there is one.
	AtMost *float64 `json:"atMost,omitempty"`
	Note   string   `json:"note,omitempty"`
}

func (r *results) table(format string, args ...any) *table {
	t := &table{Title: fmt.Sprintf(format, args...)}
	r.Tables = append(r.Tables, t)
	return t
}

func (t *table) add(f figure) { t.addRelative(f, 0) }

// addRelative adds a figure whose target is a multiple of the baseline.
func (t *table) addRelative(f figure, atMost float64) {
	t.Figures = append(t.Figures, row{figure: f, AtMostOfBaseline: atMost})
}

// compareWith gives each figure its namesake in the baseline.
func (r *results) compareWith(baseline *results) {
	values := map[[2]string]*float64{}
	for _, t := range baseline.Tables {
		for _, f := range t.Figures {
			values[[2]string{t.Title, f.Name}] = &f.Value
		}
	}
	for _, t := range r.Tables {
		for i := range t.Figures {
			t.Figures[i].Baseline = values[[2]string{t.Title, t.Figures[i].Name}]
		}
	}
}

func (f *row) target() string {
	target, missed := "", false
	switch {
	case f.AtMost != nil:
		target, missed = amount(*f.AtMost, f.Unit), f.Value > *f.AtMost
	case f.AtMostOfBaseline > 0:
		target, missed = amount(f.AtMostOfBaseline, "× release 1"), f.Baseline != nil && f.Value > *f.Baseline*f.AtMostOfBaseline
	}
	if missed {
		return target + " MISSED"
	}
	return target
}

func (r *results) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "\n%s\n", r.Machine)
	for _, t := range r.Tables {
		fmt.Fprintf(w, "\n%s\n  \tMEASURED\tRELEASE 1\tRATIO\tTARGET\t\n", t.Title)
		for _, f := range t.Figures {
			var baseline, ratio string
			if f.Baseline != nil {
				if baseline = amount(*f.Baseline, f.Unit); *f.Baseline > 0 {
					ratio = fmt.Sprintf("%.2f", f.Value / *f.Baseline)
				}
			}
			fmt.Fprintf(w, "  %s\t%s\t%s\t%s\t%s\t%s\n", f.Name, amount(f.Value, f.Unit), baseline, ratio, f.target(), f.Note)
		}
	}
	return w.Flush()
}

// amount keeps three digits, or all those before the point.
func amount(value float64, unit string) string {
	digits := strconv.FormatFloat(value, 'g', 3, 64)
	if value >= 100 {
		digits = strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strings.TrimSpace(digits + " " + unit)
}

func (r *results) save(path string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o600)
}

func describeMachine() (string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", fmt.Errorf("the benchmark needs Linux's /proc: %w", err)
	}
	model := runtime.GOARCH
	if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 && cpus[0].ModelName != "" {
		model = cpus[0].ModelName
	}
	return fmt.Sprintf("%d cores (%s), %s", runtime.GOMAXPROCS(0), model, runtime.Version()), nil
}

// percentile is by nearest rank, so it is always one of the samples.
func percentile(samples []time.Duration, p float64) time.Duration {
	rank := int(math.Ceil(p * float64(len(samples)) / 100))
	return slices.Sorted(slices.Values(samples))[max(0, rank-1)]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
