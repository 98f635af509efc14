package view

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
)

const (
	gaugeCells = 5
	// tight is the percentage in use from which a gauge stands out.
	tight = 90
)

// gauge is one resource's column.
type gauge struct {
	title  string
	amount func(v1alpha1.Resources) int64
	// unit is how much of the amount makes one of suffix.
	unit   float64
	suffix string
}

// gauges are CPU and memory, then each extended resource, such as a GPU, that some cluster offers.
func (f *Fleet) gauges() (basic, extended []gauge) {
	var others []string
	for _, c := range f.Clusters {
		for _, other := range c.Allocatable.Other {
			if strings.Contains(other.Name, "/") && other.Amount > 0 {
				others = append(others, other.Name)
			}
		}
	}
	slices.Sort(others)
	for _, name := range slices.Compact(others) {
		extended = append(extended, gauge{title: name, unit: 1, amount: func(r v1alpha1.Resources) int64 {
			if i := slices.IndexFunc(r.Other, func(a v1alpha1.ResourceAmount) bool { return a.Name == name }); i >= 0 {
				return r.Other[i].Amount
			}
			return 0
		}})
	}
	return []gauge{
		{title: "CPU", unit: 1000, amount: func(r v1alpha1.Resources) int64 { return r.MilliCPU }},
		{title: "MEMORY", unit: 1 << 30, suffix: "Gi", amount: func(r v1alpha1.Resources) int64 { return r.Memory }},
	}, extended
}

func (g gauge) column(wide bool) screen.Column[Cluster] {
	return screen.Column[Cluster]{Title: g.title, Need: screen.IfRoom, Cell: func(c Cluster) screen.Line {
		whole := g.amount(c.Allocatable)
		used := max(0, whole-g.amount(c.Free))
		switch {
		case whole <= 0:
			return nil
		case !c.Ready:
			return screen.Faint.Text("?")
		}
		percent, style := int64(math.Ceil(100*float64(used)/float64(whole))), screen.Plain
		if used < whole {
			percent = min(percent, 99)
		}
		if percent >= tight {
			style = screen.Busy
		}
		figure := fmt.Sprintf("%d%%", percent)
		if wide {
			figure += fmt.Sprintf(" of %s%s", strconv.FormatFloat(math.Round(10*float64(whole)/g.unit)/10, 'f', -1, 64), g.suffix)
		}
		return screen.Join(" ", screen.Gauge(gaugeCells, percent*gaugeCells/100, gaugeCells, style), screen.Plain.Text(figure))
	}}
}
