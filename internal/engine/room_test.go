package engine

import (
	"context"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// readerWithBundle adds one Bundle to every cluster.
type readerWithBundle struct {
	Reader
	bundle *v1alpha1.Bundle
}

func (r readerWithBundle) Capacity(ctx context.Context, cluster string) (*v1alpha1.Capacity, []v1alpha1.Bundle, error) {
	report, _, err := r.Reader.Capacity(ctx, cluster)
	return report, []v1alpha1.Bundle{*r.bundle}, err
}

func TestWhichAssignedReplicasHoldCapacity(t *testing.T) {
	problem := func(reason string) string { return "revision: r, problems: [{reason: " + reason + "}]" }
	// The cluster reports capacity for 10 pods, and another workload's Bundle has 8 replicas there.
	for name, c := range map[string]struct {
		status string
		age    time.Duration
		change func(*v1alpha1.Bundle)
		// want is how many of a new workload's 6 replicas fit.
		want int32
	}{
		"not yet reported":                    {want: 2},
		"being created":                       {status: "replicas: 3", age: 4 * time.Minute, want: 2},
		"unschedulable":                       {status: "unschedulableReplicas: 3", want: 5},
		"release 1: a missing account":        {status: problem("FailedCreate"), want: 6},
		"release 1: some were admitted":       {status: "scheduledReplicas: 5, " + problem("FailedCreate"), want: 5},
		"release 1: a failed apply":           {status: problem("ApplyFailed"), want: 6},
		"release 1: a conflict":               {status: problem("Conflict"), want: 6},
		"release 1: a closed namespace":       {status: problem("NamespaceNotAllowed"), want: 6},
		"release 1: no substrate":             {status: problem("NoController"), want: 6},
		"release 1: a stopped scheduler":      {status: "replicas: 8", age: 6 * time.Minute, want: 6},
		"declined":                            {status: problem("AgentTooOld"), want: 6},
		"held":                                {status: "held: {token: t, replicas: 5}", want: 5},
		"held, and superseded":                {status: "held: {token: t, replicas: 5}", change: func(b *v1alpha1.Bundle) { b.Spec.Supersedes = "t" }, want: 2},
		"a fix is on its way":                 {status: problem("FailedCreate"), change: func(b *v1alpha1.Bundle) { b.Spec.Revision = "fix" }, want: 2},
		"a scale-up beside a crashing pod":    {status: problem("CrashLoopBackOff"), age: 10 * time.Second, want: 2},
		"OrderedReady, behind a crashing pod": {status: problem("CrashLoopBackOff"), age: time.Minute, want: 6},
		"to replace a stopping pod":           {status: "scheduledReplicas: 4, podStatuses: [{phase: Terminating}]", age: time.Hour, want: 5},
		"an undivided ManifestWorkload":       {change: func(b *v1alpha1.Bundle) { b.Spec.Workload.Kind = v1alpha1.ManifestWorkloadKind }, want: 6},
	} {
		t.Run(name, func(t *testing.T) {
			other := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "other"}}
			other.Spec.Replicas, other.Spec.Revision, other.Spec.IssuedAt = 8, "r", metav1.NewMicroTime(explained.Now.Add(-c.age))
			if err := yaml.UnmarshalStrict([]byte("{"+c.status+"}"), &other.Status); err != nil {
				t.Fatal(err)
			}
			if c.change != nil {
				c.change(other)
			}
			snapshot := gather(t, New(), "web", v1alpha1.StrategyCapacity, tenPods)
			snapshot.reader = readerWithBundle{snapshot.reader, other}
			if got := decide(t, snapshot).Desired["a"].Replicas; got != c.want {
				t.Errorf("%d replicas fit, want %d", got, c.want)
			}
		})
	}
}

func TestAShareThatStartsNoPodDoesNotGrow(t *testing.T) {
	fourPods := func() (*v1alpha1.Capacity, error) {
		return &v1alpha1.Capacity{NodeShapes: []v1alpha1.NodeShape{{Nodes: 1, Free: v1alpha1.Resources{Pods: 4}}}}, nil
	}
	snapshot := gather(t, New(), "web", v1alpha1.StrategyCapacity, fourPods)
	own := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: names.Bundle(snapshot.Current.Workload)}}
	own.Spec.Replicas, own.Spec.Rendered, own.Status.UnschedulableReplicas = 4, decide(t, snapshot).Desired["a"].Rendered, 4
	snapshot.reader, snapshot.Bundles = readerWithBundle{snapshot.reader, own}, map[string]*v1alpha1.Bundle{"a": own}
	if got := decide(t, snapshot).Desired["a"].Replicas; got != 4 {
		t.Errorf("the share is %d on a cluster with capacity for 4", got)
	}
}

func TestASharePlannedButNotWrittenHoldsNoCapacity(t *testing.T) {
	for written, want := range map[int32]int32{0: 6, 6: 4} {
		e := New()
		first := gather(t, e, "first", v1alpha1.StrategyCapacity, tenPods)
		decide(t, first)
		e.ReleaseUnwritten(first.Current.Workload, map[string]*v1alpha1.Bundle{"a": {Spec: v1alpha1.BundleSpec{Replicas: written}}})
		if got := decide(t, gather(t, e, "second", v1alpha1.StrategyCapacity, tenPods)).Desired["a"].Replicas; got != want {
			t.Errorf("with %d replicas written, the second workload gets %d, want %d", written, got, want)
		}
	}
}
