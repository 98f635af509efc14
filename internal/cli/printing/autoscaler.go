package printing

import (
	"fmt"
	"strings"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

func autoscalerLines(d *view.Detail, s screen.Screen) (lines []screen.Line) {
	for _, a := range d.Autoscalers {
		summary := append([]string{fmt.Sprintf("%s, %d to %d replicas", a.Name, a.MinReplicas, a.MaxReplicas)}, a.Metrics...)
		line := screen.Join(" ", screen.Bold.Text("Autoscaler:"), screen.Plain.Text(strings.Join(summary, ", ")+"."))
		if a.Reason != "" {
			line = screen.Join(" ", line, styleOf(a.Reason).Text(a.Reason+"."), screen.Plain.Text(a.Message))
		}
		lines = append(lines, s.Paragraph(line)...)
	}
	return lines
}
