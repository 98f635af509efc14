package printing

import (
	"fmt"
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

const (
	gaugeCells = 5
	// nearlyFull is the percentage from which a gauge is highlighted.
	nearlyFull = 90
)

// gauge is one resource's column in the table of clusters.
type gauge struct {
	title    string
	resource corev1.ResourceName
	// An amount is shown divided by unit, and followed by suffix.
	unit   float64
	suffix string
}

// resourceGauges returns the gauges for CPU and memory, and those for the fleet's extended resources.
func resourceGauges(f *view.Fleet) (basic, extended []gauge) {
	basic = []gauge{
		{title: "CPU", resource: corev1.ResourceCPU, unit: 1000},
		{title: "MEMORY", resource: corev1.ResourceMemory, unit: 1 << 30, suffix: "Gi"},
	}
	return basic, lists.Map(f.ExtendedResources(), func(name string) gauge {
		return gauge{title: name, resource: corev1.ResourceName(name), unit: 1}
	})
}

func (g gauge) column(wide bool) screen.Column[view.Cluster] {
	return screen.Column[view.Cluster]{Title: g.title, Show: screen.IfFits, Cell: func(c view.Cluster) screen.Line {
		usage, style := c.Usage(g.resource), screen.Plain
		switch {
		case usage.Allocatable == 0:
			return nil
		case !c.Ready:
			return screen.Faint.Text("?")
		case usage.Percent >= nearlyFull:
			style = screen.Busy
		}
		figure := fmt.Sprintf("%d%%", usage.Percent)
		if wide {
			figure += fmt.Sprintf(" of %s%s", strconv.FormatFloat(math.Round(10*float64(usage.Allocatable)/g.unit)/10, 'f', -1, 64), g.suffix)
		}
		return screen.Join(" ", screen.Gauge(gaugeCells, usage.Percent*gaugeCells/100, gaugeCells, style), screen.Plain.Text(figure))
	}}
}
