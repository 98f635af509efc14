package engine

import (
	"testing"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestOnlyAnAgentThatActsOnItIsToldOfAutoscaling(t *testing.T) {
	for name, c := range map[string]struct {
		autoscaled   bool
		protocol     int32
		templateHash string
		want         bool
	}{
		"rendered pods":     {true, v1alpha1.Protocol, "h", true},
		"a fixed cluster":   {false, v1alpha1.Protocol, "h", false},
		"release 1's agent": {true, 0, "h", false},
		"a chart's pods":    {true, v1alpha1.Protocol, "", false},
	} {
		rc := &v1alpha1.RemoteCluster{}
		rc.Spec.Autoscaled, rc.Status.Protocol = c.autoscaled, c.protocol
		rendered := &v1alpha1.Rendered{Observe: v1alpha1.Observation{TemplateHash: c.templateHash}}
		if got := sendsAutoscaled(rc, rendered); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
