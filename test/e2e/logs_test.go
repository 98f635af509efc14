package e2e

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// user is someone with one role in the test's namespace at the hub, and no other right.
type user struct {
	env  *testEnv
	name string
}

func (e *testEnv) userWith(role string) user {
	e.Helper()
	u := user{e, e.ns + "-" + role}
	e.kubectl("create", "rolebinding", role, "--clusterrole", role, "--user", u.name)
	e.Eventually("the user has the role", func() error {
		_, err := e.fleet.Kubectl(e.ctx, "", "get", "runners.flotilla.dev", "--namespace", e.ns, "--as", u.name)
		return err
	})
	return u
}

// output is a running command's.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// start runs the plugin until wait is called, or the test ends.
func (u user) start(line string) (stdout, stderr *output, wait func() error) {
	e := u.env
	e.Helper()
	ctx, cancel := context.WithTimeout(e.ctx, 3*waitTimeout)
	cmd := e.fleet.KubectlCommand(ctx, append([]string{"flotilla", "--namespace", e.ns, "--as", u.name}, strings.Fields(line)...)...)
	stdout, stderr = &output{}, &output{}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	e.Must(cmd.Start())
	wait = sync.OnceValue(cmd.Wait)
	e.Cleanup(func() {
		cancel()
		_ = wait()
	})
	return stdout, stderr, wait
}

func (u user) run(line string) (stdout, stderr string) {
	u.env.Helper()
	out, errOut, wait := u.start(line)
	if err := wait(); err != nil {
		u.env.Fatalf("%s: %v: %s", line, err, errOut)
	}
	u.env.Logf("$ kubectl flotilla %s\n%s%.1000s", line, errOut, out)
	return out.String(), errOut.String()
}

// isRefused returns what the command printed despite its failure.
func (u user) isRefused(line string, why ...string) string {
	u.env.Helper()
	out, errOut, wait := u.start(line)
	if wait() == nil {
		u.env.Fatalf("%s succeeded: %s", line, out)
	}
	u.env.Logf("$ kubectl flotilla %s\n%s%s", line, out, errOut)
	u.env.Must(check.ContainsWords(errOut.String(), why...))
	return out.String()
}

func numberedLines(from, to int, padding string) (lines []string) {
	for i := from; i < to; i++ {
		lines = append(lines, fmt.Sprintf("line %d%s", i, padding))
	}
	return lines
}

func asLog(lines []string) string { return strings.Join(lines, "\n") + "\n" }

func TestATenantSeesItsPodsEventsAndLogs(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w, tenant := e.create("Runner", "w", "image: v1, replicas: 2, placement: {clusterNames: [eu-1, eu-2]}"), e.userWith("edit")
	w.awaitReady(shares{eu1: 1, eu2: 1})
	sound, crashed := &w.pods(eu1)[0], &w.pods(eu2)[0]
	long := numberedLines(0, 3000, strings.Repeat(".", 200))
	e.fleet.Spoke(eu1).PodLogs.Write(sound, long...)
	e.fleet.Spoke(eu2).PodLogs.WritePrevious(crashed, "starting", "\x1b[2J\x1b]0;title\a<b>fatal</b>\r")
	e.Must(kubelet.Set(e.ctx, e.spoke(eu2), crashed, kubelet.Crashing))
	w.awaitProblem(eu2, "CrashLoopBackOff")

	const lastLine = `\x1b[2J\x1b]0;title\x07<b>fatal</b>`
	out, picked := tenant.run("logs runner/w --previous")
	e.Must(check.Equal(out, "starting\n"+lastLine+"\n"), check.Equal(picked, "Pod "+crashed.Name+" on eu-2 (CrashLoopBackOff):\n"))
	// That takes three answers.
	out, _ = tenant.run("logs w --since 1h --pod " + sound.Name)
	e.Must(check.Equal(out == asLog(long), true))
	out, _ = tenant.run("logs w --all-pods --tail 1 --timestamps")
	e.Must(check.Contains(out, "[eu-1/"+sound.Name+"/", "Z line 2999.", "[eu-2/"+crashed.Name+"/", "Z "+lastLine), check.Equal(strings.Count(out, "\n"), 2))
	out, _ = tenant.run("pods w")
	e.Must(check.ContainsWords(out, sound.Name+" eu-1 yes Running 0", crashed.Name+" eu-2 no CrashLoopBackOff 3", "exited with code 1"))
	e.Eventually("both clusters' events show", func() error {
		out, _ = tenant.run("events w")
		return check.ContainsWords(out, "eu-1 Normal ScalingReplicaSet deployment/w", "eu-2 Normal SuccessfulCreate replicaset/w-", "eu-2 Normal Scheduled pod/"+crashed.Name)
	})
	tenant.isRefused("logs w --on eu-1 --previous", v1alpha1.QueryNoLog, "no previous run")
	tenant.isRefused("logs w -c nope", v1alpha1.QueryContainerNotFound)
	tenant.isRefused("logs w --on us-1", v1alpha1.QueryPodNotFound, "no share on us-1")
}

func TestQueriesReachOnlyAWorkloadsOwnPods(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	other := e.newNamespace()
	w, tenant := e.create("Runner", "w", "image: v1, "+onEU1), e.userWith("edit")
	chart := e.create("ManifestWorkload", "chart", onEU1+`, divide: deployment.apps/chart, objects: {deployment.apps/chart: {
		apiVersion: apps/v1, kind: Deployment, metadata: {name: chart},
		spec: {selector: {matchLabels: {app: chart}}, template: {metadata: {labels: {app: chart}}, spec: {containers: [{name: c, image: v1}]}}}}}`)
	secret := other.create("Runner", "w", "image: v1, "+onEU1)
	for _, w := range []workload{w, chart, secret} {
		w.awaitReady(shares{eu1: 1})
	}

	// One stranger copies a Runner's labels. Another has a ReplicaSet that is named as the chart's Deployment would name it.
	e.applyOn(eu1, `{apiVersion: v1, kind: Pod, metadata: {name: stranger}, spec: {containers: [{name: c, image: v1}]}}`)
	stranger := get[corev1.Pod](e, e.spoke(eu1), "stranger")
	labelled := stranger.DeepCopy()
	labelled.Labels = w.pods(eu1)[0].Labels
	delete(labelled.Labels, "pod-template-hash")
	labelled.Labels[v1alpha1.LabelBundle] = names.Bundle(w.ref())
	e.Must(e.spoke(eu1).Patch(e.ctx, labelled, client.MergeFrom(stranger)))
	e.applyOn(eu1, `{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: chart-stranger}, spec: {selector: {matchLabels: {pod-template-hash: stranger}},
		template: {metadata: {labels: {pod-template-hash: stranger}}, spec: {containers: [{name: c, image: v1}]}}}}`)
	for _, w := range []workload{w, chart} {
		w.await("counts the stranger", func(status *v1alpha1.FleetStatus) error { return check.Equal(status.Replicas, 2) })
		for _, command := range []string{"pods ", "events ", "logs --all-pods "} {
			out, _ := tenant.run(command + w.name)
			e.Must(check.Contains(out, w.name+"-"), check.Equal(strings.Contains(out, "stranger"), false))
		}
	}
	tenant.isRefused("logs w --pod stranger", v1alpha1.QueryPodNotFound)
	tenant.isRefused("logs w --pod "+secret.pods(eu1)[0].Name, v1alpha1.QueryPodNotFound)
	tenant.isRefused("logs w --namespace "+other.ns, "may not list")

	viewer := e.userWith("view")
	for _, command := range []string{"logs w", "events w", "pods w"} {
		e.Must(check.Equal(viewer.isRefused(command, "need the edit role"), ""))
	}
	_, err := e.fleet.Kubectl(e.ctx, "", "get", "podqueries", "--namespace", e.ns, "--as", viewer.name)
	e.Must(check.Contains(fmt.Sprint(err), "Forbidden"))

	e.apply("{kind: ResourceBundleState, metadata: {name: all}, spec: {selector: {}}}")
	for reason, ref := range map[string]v1alpha1.WorkloadReference{
		v1alpha1.QueryInvalid: secret.ref(), v1alpha1.QueryPodNotFound: {Kind: "ResourceBundleState", Namespace: e.ns, Name: "all"},
	} {
		q := e.createQuery(ref, v1alpha1.LogSelection{})
		e.Eventually("a hand-written query is refused", func() error {
			return check.Equal(get[v1alpha1.PodQuery](e, e.hub, q.Name).Status.Reason, reason)
		})
	}
}

// createQuery asks eu-1 for a log, as a tenant could without the plugin.
func (e *testEnv) createQuery(workload v1alpha1.WorkloadReference, selection v1alpha1.LogSelection) *v1alpha1.PodQuery {
	e.Helper()
	_, key, err := podquery.NewKey()
	e.Must(err)
	q := &v1alpha1.PodQuery{ObjectMeta: metav1.ObjectMeta{Namespace: e.ns, GenerateName: "q-"}, Spec: v1alpha1.PodQuerySpec{
		Type: v1alpha1.QueryLogs, Workload: workload, Cluster: eu1, PublicKey: key, Logs: selection,
	}}
	e.Must(e.hub.Create(e.ctx, q))
	return q
}

func TestQueriesSurviveACutAndAFloodAndLeaveNoText(t *testing.T) {
	e := newExclusiveEnv(t, silenceQueue)
	flooder := e.newNamespace()
	w, noisy := e.create("Runner", "w", "image: v1, replicas: 2, placement: {clusterNames: [eu-1, eu-2], failover: {enabled: false}}"), flooder.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1, eu2: 1})
	noisy.awaitReady(shares{eu1: 1})
	tenant, pod, logs := e.userWith("edit"), &w.pods(eu1)[0], e.fleet.Spoke(eu1).PodLogs
	const words = " of a confidential log"
	lines := numberedLines(0, 30, words)

	logs.Write(pod, lines[:10]...)
	out, notes, wait := tenant.start("logs w --on eu-1 --follow --tail 5")
	printed := func(to int) func() error {
		return func() error { return check.Equal(out.String(), asLog(lines[5:to])) }
	}
	e.Eventually("the tail is printed", printed(10))
	e.cut(eu1)
	logs.Write(pod, lines[10:20]...)
	e.awaitSilent(eu1)
	e.Must(check.Contains(tenant.isRefused("pods w", v1alpha1.QueryClusterSilent, "eu-1 sends no heartbeats"), " eu-2 "))
	e.Eventually("the follower says why it waits", func() error { return check.Contains(notes.String(), v1alpha1.QueryClusterSilent) })
	e.heal(eu1)
	e.Eventually("the log goes on", printed(20))

	// Each of the flood's queries waits for a line that never comes.
	live := e.cluster(eu1).Status.Conditions
	for range 10 * podquery.MaxOpen {
		flooder.createQuery(noisy.ref(), v1alpha1.LogSelection{TailLines: new(int64(0)), WaitSeconds: 15})
	}
	// Any one query may get a place that an expired one has freed.
	e.Eventually("the flood is refused", func() error {
		var flood v1alpha1.PodQueryList
		e.Must(e.hub.List(e.ctx, &flood, client.InNamespace(flooder.ns)))
		return check.Equal(slices.ContainsFunc(flood.Items, func(q v1alpha1.PodQuery) bool { return q.Status.Reason == v1alpha1.QueryTooMany }), true)
	})
	logs.Write(pod, lines[20:]...)
	tenant.run("logs w --on eu-1 --tail 1")
	e.Eventually("the follower isn't held up", printed(30))
	e.awaitHeartbeats(eu1, 1)
	e.Must(check.Equal(e.cluster(eu1).Status.Conditions[0].LastTransitionTime, live[0].LastTransitionTime))
	e.Must(e.hub.DeleteAllOf(e.ctx, &v1alpha1.PodQuery{}, client.InNamespace(flooder.ns)))

	e.Must(e.spoke(eu1).Delete(e.ctx, pod), wait(), printed(30)(), check.Contains(notes.String(), "The pod is gone"))
	e.Eventually("no query is left", func() error {
		var left v1alpha1.PodQueryList
		return errors.Join(e.hub.List(e.ctx, &left), check.Equal(len(left.Items), 0))
	})
	stored, err := e.fleet.Hub.Snapshot(e.ctx)
	e.Must(err)
	// Base64 has three alignments. The pod's name shows that the search finds what is there.
	encoded := func(skip int) string { return base64.StdEncoding.EncodeToString([]byte(words[skip : skip+15])) }
	for text, want := range map[string]bool{words: false, encoded(0): false, encoded(1): false, encoded(2): false, pod.Name: true} {
		found, err := stored.Contains(text)
		e.Must(err, check.Equal(found, want))
	}

	e.Cleanup(func() {
		e.plugin(e.joinArgs("join", eu2, "--logs")...)
		e.heal(eu2)
	})
	e.plugin(e.joinArgs("join", eu2, "--logs=false")...)
	tenant.isRefused("logs w --on eu-2", v1alpha1.QueryNotEnabled)
	e.awaitHeartbeats(eu2, 2)
	tenant.isRefused("logs w --on eu-2", v1alpha1.QueryNotEnabled, "kubectl flotilla join eu-2 --logs")
	e.Must(kubelet.Set(e.ctx, e.spoke(eu2), &w.pods(eu2)[0], kubelet.Crashing))
	w.awaitProblem(eu2, "CrashLoopBackOff")
	e.Eventually("eu-1 has a new pod", func() error { return check.Equal(rowOf(w.get().FleetStatus(), eu1).ReadyReplicas, 1) })
	e.Eventually("another cluster stands in", func() error {
		_, notes, wait := tenant.start("logs w")
		return errors.Join(wait(), check.ContainsWords(notes.String(), " on eu-1:", "Skipped a cluster. NotEnabled: eu-2"))
	})
}

func TestOnKindATenantReadsACrashAndFollowsAcrossACut(t *testing.T) {
	needsKind(t)
	e := newSerialEnv(t)
	const placement = "placement: {clusterNames: [eu-1], failover: {enabled: false}}"
	crashing, counting := e.create("Runner", "crashing", "image: app:1, args: [crash, last-words], "+placement), e.create("Runner", "counting", "image: app:1, args: [count], "+placement)
	tenant := e.userWith("edit")
	counting.awaitReady(shares{eu1: 1})
	out, notes, _ := tenant.start("logs counting --follow")
	printed := func() int { return strings.Count(out.String(), "\n") }
	e.Eventually("lines arrive", func() error { return check.Equal(printed() > 0, true) })

	crashing.awaitProblem(eu1, "CrashLoopBackOff")
	// The kubelet removes a run's container, and its log, soon after the next run has ended.
	e.RepeatUntil("the crash's log is read", func() error {
		previous, errOut, wait := tenant.start("logs crashing --previous")
		return errors.Join(wait(), check.Contains(errOut.String(), "Pod crashing-"), check.Contains(previous.String(), "starting, step 0\n", "step 199\nlast-words\n"))
	})

	e.cut(eu1)
	e.Eventually("the follower waits", func() error { return check.Contains(notes.String(), v1alpha1.QueryClusterSilent) })
	e.heal(eu1)
	direct := strings.Count(e.kubectl("logs", "--context", eu1, "deployment/counting"), "\n")
	e.Eventually("the follower catches up", func() error { return check.Equal(printed() > direct, true) })
	all := out.String()
	all = all[:strings.LastIndex(all, "\n")+1]
	e.Must(check.Equal(all, asLog(numberedLines(0, strings.Count(all, "\n"), ""))))
}
