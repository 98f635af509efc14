package revision_test

import (
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
)

func TestAnUpdateStrategyIsARevisionThatRestartsNoPod(t *testing.T) {
	for kind, spec := range map[string]string{"Runner": "image: a", "PodSpecWorkload": "podSpec: {containers: [{name: c, image: a}]}", "WorkerPool": "ateomImage: a"} {
		h := newHub(t)
		plain := h.build(workload(t, kind, spec))
		for _, strategy := range []string{"type: Recreate", "maxSurge: 0, maxUnavailable: 50%", "minReadySeconds: 900"} {
			if with := h.build(workload(t, kind, spec+", updateStrategy: {"+strategy+"}")); with.ID == plain.ID || restarts(t, plain, with, eu) {
				t.Errorf("%s with {%s} has the same revision, or other pods", kind, strategy)
			}
		}
	}
}

func TestAnUpdateStrategyThatCouldNotWorkIsRefused(t *testing.T) {
	for strategy, want := range map[string]string{
		"type: Recreate, maxSurge: 1":       "takes neither",
		"maxSurge: 0%, maxUnavailable: 0":   "can't both be 0",
		"maxSurge: -1":                      "must be a number from 0",
		"maxUnavailable: 101%":              "must be a number from 0",
		`maxUnavailable: "1"`:               "must be a number from 0",
		"minReadySeconds: -1":               "minReadySeconds",
		"type: OnDelete, maxUnavailable: 1": "Unsupported value",
	} {
		// An override's patch reaches the hub unchecked.
		_, err := newHub(t).try(workload(t, "Runner", "image: a, overrides: [{"+inUS+", patch: {updateStrategy: {"+strategy+"}}}]"))
		wantError[*revision.InvalidError](t, err, want)
	}
	_, err := newHub(t).try(workload(t, "WorkerPool", "workerImage: a, updateStrategy: {maxSurge: 1}"))
	wantError[*revision.InvalidError](t, err, "spec.updateStrategy")
}

func TestWhichPodsHaveVolumeClaims(t *testing.T) {
	for volume, want := range map[string]bool{"emptyDir: {}": false, "persistentVolumeClaim: {claimName: data}": true} {
		rev := newHub(t).build(workload(t, "PodSpecWorkload", strings.Replace("podSpec: {containers: [{name: c, image: a}], volumes: [{name: v, X}]}", "X", volume, 1)))
		if got := revision.HasVolumeClaim(rendered(t, rev, eu), false); got != want {
			t.Errorf("{%s}: got %t", volume, got)
		}
	}
}
