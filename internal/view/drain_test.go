package view_test

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

// drainingCluster returns eu-1 with a drain taint that was added at now, and that the hub has observed.
func drainingCluster(t *testing.T, condition string, bundles ...*v1alpha1.BundleSpec) view.DrainingCluster {
	t.Helper()
	rc := decode[*v1alpha1.RemoteCluster](t, `{metadata: {name: eu-1}, status: {conditions: [`+condition+`]}}`)
	rc.Spec.Taints = []clusterv1.Taint{{Key: v1alpha1.TaintDrain, Effect: clusterv1.TaintEffectNoSelect, TimeAdded: metav1.NewTime(now)}}
	return view.DrainingCluster{RemoteCluster: rc, Bundles: bundles}
}

const toleratesAll = `{spec: {placement: {tolerations: [{operator: Exists}]}}}`

func TestDrainExplainsAShare(t *testing.T) {
	const forAnHour = `{spec: {placement: {tolerations: [{operator: Exists, tolerationSeconds: 3600}]}}}`
	for name, c := range map[string]struct {
		workload       string
		remove, silent bool
		after          time.Duration
		state, message string
		settled        bool
	}{
		"workload not visible":         {state: "Pending", message: "Waiting for the hub"},
		"removal on a live cluster":    {remove: true, state: "Removing", message: "stopping"},
		"removal on a Silent cluster":  {remove: true, silent: true, state: "Removing", message: "when it returns", settled: true},
		"tolerated":                    {workload: toleratesAll, state: "Staying", message: "let it stay.", settled: true},
		"tolerated for an hour":        {workload: forAnHour, state: "Staying", message: "until 2026-03-01 13:00:00"},
		"toleration expired":           {workload: forAnHour, after: 2 * time.Hour, state: "Pending", message: "Waiting for the hub"},
		"stalled with no revision":     {workload: `{status: {conditions: [` + stalled + `, ` + frozen + `]}}`, state: "Blocked", message: "No Secret."},
		"a halted rollout still moves": {workload: `{status: {conditions: [` + halted + `, ` + moving + `]}}`, state: "Moving", message: "Keeping 2."},
		"pinned":                       {workload: `{spec: {volumes: Pinned}, status: {conditions: [` + ready + `]}}`, state: "Blocked", message: "Disposable"},
		"nowhere to go":                {workload: `{status: {conditions: [` + ready + `, ` + unplaced + `]}}`, state: "Blocked", message: "No cluster. Widen"},
		"replacement waiting": {
			workload: `{status: {conditions: [{type: Ready, status: "False", reason: Progressing}, ` + moving + `],
				clusters: [{name: us-1, state: Progressing}], problems: [{cluster: us-1, reason: Unschedulable, transient: true}]}}`,
			state: "Moving", message: "Keeping 2. Its replicas on us-1 aren't ready. Unschedulable",
		},
		"replacement failing": {
			workload: `{status: {conditions: [` + failing + `, ` + moving + `], clusters: [{name: us-1, state: Failing}], problems: [{cluster: us-1, reason: OOMKilled}]}}`,
			state:    "Blocked", message: "on us-1 aren't ready. OOMKilled",
		},
	} {
		t.Run(name, func(t *testing.T) {
			workloads, condition := overviewOf(), live
			if c.workload != "" {
				workloads = overviewOf(runner(t, c.workload))
			}
			if c.silent {
				condition = silent
			}
			cluster := drainingCluster(t, condition, &v1alpha1.BundleSpec{Workload: ref("Runner", "team", "ci"), Remove: c.remove})
			d := view.NewDrain([]view.DrainingCluster{cluster}, workloads, now.Add(c.after))
			if got := d.Shares[0]; got.State != c.state || !strings.Contains(got.Message, c.message) || got.Settled != c.settled {
				t.Errorf("got %s, %q, settled %t", got.State, got.Message, got.Settled)
			}
		})
	}
}

func TestDrainOutcome(t *testing.T) {
	removeLast := func(namespace string) *v1alpha1.BundleSpec {
		return &v1alpha1.BundleSpec{Workload: ref("ManifestWorkload", namespace, "base"), Remove: true, RemoveLast: true}
	}
	staying := &v1alpha1.BundleSpec{Workload: ref("Runner", "team", "ci")}
	unobserved, uncordoned := drainingCluster(t, live), drainingCluster(t, live)
	unobserved.RemoteCluster.Generation, uncordoned.RemoteCluster.Spec.Taints = 2, nil
	for name, c := range map[string]struct {
		cluster view.DrainingCluster
		over    bool
		err     string
	}{
		"empty":                                {cluster: drainingCluster(t, live), over: true},
		"taint not observed":                   {cluster: unobserved, err: "hasn't acted on the drain"},
		"uncordoned":                           {cluster: uncordoned, over: true, err: "someone uncordoned eu-1"},
		"only a bundle state is left":          {cluster: drainingCluster(t, live, &v1alpha1.BundleSpec{Workload: ref("ResourceBundleState", "team", "dns")}), over: true},
		"removeLast beside a share that stays": {cluster: drainingCluster(t, live, removeLast("team"), staying), over: true},
		"removeLast in another namespace":      {cluster: drainingCluster(t, live, removeLast("other"), staying), err: "1 workload yet to leave"},
	} {
		t.Run(name, func(t *testing.T) {
			over, err := view.NewDrain([]view.DrainingCluster{c.cluster}, overviewOf(runner(t, toleratesAll)), now).Outcome()
			expectEqual(t, over, c.over)
			expectError(t, err, c.err)
		})
	}
}

func TestDrainSaysWhatIsStopping(t *testing.T) {
	for status, want := range map[string][2]string{
		`clusters: [{name: eu-1, stoppingReplicas: 2, stoppingUntil: "2026-03-01T13:00:00Z"}]`: {
			"Removing", "Waiting for 2 pods to finish, until 2026-03-01 13:00:00 at the latest.",
		},
		`clusters: [{name: eu-1}], problems: [{cluster: eu-1, reason: StuckTerminating, message: Dead.}]`: {"Blocked", "StuckTerminating: Dead."},
	} {
		cluster := drainingCluster(t, live, &v1alpha1.BundleSpec{Workload: ref("Runner", "team", "ci"), Remove: true})
		got := view.NewDrain([]view.DrainingCluster{cluster}, overviewOf(runner(t, `{status: {`+status+`}}`)), now).Shares[0]
		expectEqual(t, [2]string{got.State, got.Message}, want)
	}
}

func TestDrainNamesOtherPodsOnceTheAgentHasLooked(t *testing.T) {
	cluster, workloads := drainingCluster(t, live), overviewOf(runner(t, `{}`))
	cluster.RemoteCluster.Status.Protocol = v1alpha1.Protocol
	_, err := view.NewDrain([]view.DrainingCluster{cluster}, workloads, now).Outcome()
	expectError(t, err, "heartbeat of eu-1")

	jobs := v1alpha1.NamespacePods{Namespace: "team", Count: 1, Names: []string{"job"}}
	cluster.RemoteCluster.Status.Drain = &v1alpha1.DrainReport{OtherPods: []v1alpha1.NamespacePods{{Namespace: "unused", Count: 1}, jobs}}
	d := view.NewDrain([]view.DrainingCluster{cluster}, workloads, now)
	_, err = d.Outcome()
	expectError(t, err, "")
	expectEqual(t, d.OtherPods, []view.OtherPods{{Cluster: "eu-1", NamespacePods: jobs}})
}
