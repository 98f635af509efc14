package printing

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

func TestAClusterShowsTheOutageThatItSurvives(t *testing.T) {
	now := time.Now()
	daily := func(hoursLeft int) *v1alpha1.TokenReport {
		return &v1alpha1.TokenReport{ExpiresAt: new(metav1.NewTime(now.Add(time.Duration(hoursLeft) * time.Hour))), LifetimeSeconds: 24 * 3600}
	}
	for name, tc := range map[string]struct {
		token        *v1alpha1.TokenReport
		ready        bool
		outage, note string
	}{
		"just renewed":        {daily(24), true, "16h", ""},
		"briefly silent":      {daily(15), false, "15h", ""},
		"silent for long":     {daily(10), false, "10h", "expires in 10h. After that"},
		"not being renewed":   {daily(10), true, "10h", "isn't being renewed"},
		"expired":             {daily(-1), false, "0s", "has expired"},
		"an agent's rollback": {daily(-1), true, "", ""},
		"long-lived":          {&v1alpha1.TokenReport{LongLived: true}, false, "any", ""},
		"an older agent":      {nil, true, "", ""},
	} {
		c := view.Cluster{Health: view.Health{Ready: tc.ready}, ClusterReport: v1alpha1.ClusterReport{Token: tc.token}}
		if outage, note := maxOutage(c, now), c.TokenNote(now); outage != tc.outage || !strings.Contains(note, tc.note) || (note == "") != (tc.note == "") {
			t.Errorf("%s: got %q and %q", name, outage, note)
		}
	}
}
