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

func TestWhichProblemsAStoppingPodExplains(t *testing.T) {
	type reading struct {
		awaits, failing bool
		cause           string
	}
	for status, want := range map[string]reading{
		"stoppingReplicas: 1": {awaits: true},
		"stoppingReplicas: 1, unschedulableReplicas: 1, problems: [{reason: Unschedulable}]":        {awaits: true, cause: "Unschedulable"},
		"stoppingReplicas: 1, problems: [{reason: FailedAttachVolume}]":                             {awaits: true, failing: true, cause: "FailedAttachVolume"},
		"stoppingReplicas: 1, problems: [{reason: CrashLoopBackOff}]":                               {failing: true, cause: "CrashLoopBackOff"},
		"stoppingReplicas: 1, problems: [{reason: DrainFailed}]":                                    {awaits: true},
		"problems: [{reason: StuckTerminating, count: 2}]":                                          {cause: "StuckTerminating"},
		"unschedulableReplicas: 1, problems: [{reason: StuckTerminating}, {reason: Unschedulable}]": {cause: "Unschedulable"},
	} {
		b := &v1alpha1.Bundle{}
		if err := yaml.UnmarshalStrict([]byte("{"+status+"}"), &b.Status); err != nil {
			t.Fatal(err)
		}
		if o := ObservedShareOf(b); (reading{o.AwaitsStopping, o.Failing, o.cause()}) != want {
			t.Errorf("{%s}: got %+v", status, o)
		}
	}
}

func TestWhichProblemsCountAgainstARevision(t *testing.T) {
	type reading struct {
		problem string
		failing bool
		cause   string
	}
	for status, want := range map[string]reading{
		"problems: [{reason: NodeNotReady}]":                            {cause: "NodeNotReady"},
		"problems: [{reason: Evicted, count: 3}]":                       {cause: "Evicted"},
		"problems: [{reason: NodeNotReady}, {reason: OOMKilled}]":       {"OOMKilled", true, "OOMKilled"},
		"problems: [{reason: StorageLimitExceeded}]":                    {"StorageLimitExceeded", true, "StorageLimitExceeded"},
		"problems: [{reason: StorageLimitExceeded, transient: true}]":   {cause: "StorageLimitExceeded"},
		"problems: [{reason: PodRejected}]":                             {"PodRejected", true, "PodRejected"},
		"problems: [{reason: PodRejected, transient: true}]":            {cause: "PodRejected"},
		"problems: [{reason: ReadinessGatesNotReady}]":                  {"ReadinessGatesNotReady", true, "ReadinessGatesNotReady"},
		"problems: [{reason: ReadinessGatesNotReady, transient: true}]": {cause: "ReadinessGatesNotReady"},
		"problems: [{reason: Unhealthy, transient: true}]":              {"Unhealthy", false, "Unhealthy"},

		"unschedulableReplicas: 1, problems: [{reason: Unschedulable, transient: true}]":                               {"Unschedulable", false, "Unschedulable"},
		"unschedulableReplicas: 2, problems: [{reason: OOMKilled}, {reason: UnboundClaim, count: 2, transient: true}]": {"OOMKilled", true, "OOMKilled"},
	} {
		b := &v1alpha1.Bundle{}
		if err := yaml.UnmarshalStrict([]byte("{"+status+"}"), &b.Status); err != nil {
			t.Fatal(err)
		}
		if o := ObservedShareOf(b); (reading{o.Problem, o.Failing, o.cause()}) != want {
			t.Errorf("{%s}: got %+v", status, o)
		}
	}
}
