package ui

import (
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/internal/view"
)

func TestPagesShowUseAgainstQuota(t *testing.T) {
	w := runner("eu-1")
	source := sourceOf(t, nil, w)
	source.snapshot.Overview.Quotas = []view.Quota{
		{Namespace: w.Namespace, Name: "own", State: "WorkloadsWaiting", Uses: []view.QuotaUse{{Resource: "pods", Used: "9", Hard: "9", Percent: 100}}},
		{Namespace: "other", Name: "theirs", State: "WithinQuota"},
	}
	page := start(t, source)
	get(t, page, "9 used of 9", "theirs")
	if body := get(t, page+"workload?"+ci, "9 used of 9", "WorkloadsWaiting"); strings.Contains(body, "theirs") {
		t.Errorf("a workload's page has another namespace's quota:\n%s", body)
	}
}
