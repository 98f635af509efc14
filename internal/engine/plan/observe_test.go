package plan

import (
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestWhenAnUndividedCopyIsDown(t *testing.T) {
	for status, want := range map[string]bool{
		"":                  true,
		"provenRevision: r": false,
		"provenRevision: r, podStatuses: [{name: a, ready: false}]":                          true,
		"provenRevision: r, podStatuses: [{name: a, ready: true, reason: CrashLoopBackOff}]": true,
		"podStatuses: [{name: a, ready: false}, {name: b, ready: true}]":                     false,
	} {
		b := &v1alpha1.Bundle{}
		b.Spec.Workload.Kind = v1alpha1.ManifestWorkloadKind
		if err := yaml.UnmarshalStrict([]byte("{"+status+"}"), &b.Status); err != nil {
			t.Fatal(err)
		}
		if got := ObservedShareOf(b).Down; got != want {
			t.Errorf("{%s}: Down is %t", status, got)
		}
	}
}
