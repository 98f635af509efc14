package e2e

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// scenario is a test that needs a whole fleet to itself, and leaves it working.
type scenario struct {
	name string
	run  func(*testEnv)
}

// runScenarios runs scenarios one after another on a new fleet of eu-1 and eu-2, until one fails.
// The test must not call t.Parallel.
func runScenarios(t *testing.T, q *queue, scenarios ...scenario) {
	t.Helper()
	runScenariosOn(t, q, fleet.Options{Spokes: fleet.DefaultSpokes()[:2]}, scenarios...)
}

// runScenariosOn is runScenarios on a fleet of the test's choice.
func runScenariosOn(t *testing.T, q *queue, options fleet.Options, scenarios ...scenario) {
	t.Helper()
	q.join(t)
	q.stopFleet(t)
	f := startFleet(t, withoutLeaderElection(options))
	t.Cleanup(func() { f.stop(t) })
	for _, s := range scenarios {
		if !t.Run(s.name, func(t *testing.T) { s.run(newEnvOn(t, f.Fleet)) }) {
			return
		}
	}
}

// plugin runs "kubectl flotilla" with no namespace, and returns its standard output.
func (e *testEnv) plugin(args ...string) string {
	e.Helper()
	out, err := e.fleet.Kubectl(e.ctx, "", append([]string{"flotilla"}, args...)...)
	e.Must(err)
	return out
}

// pluginRefuses runs the plugin, and expects a failure that says why.
func (e *testEnv) pluginRefuses(why string, args ...string) {
	e.Helper()
	out, err := e.fleet.Kubectl(e.ctx, "", append([]string{"flotilla"}, args...)...)
	if err == nil {
		e.Fatalf("%q succeeded: %s", args, out)
	}
	e.Must(check.Contains(err.Error(), why))
}

// joinArgs are the arguments with which join or invite connects a spoke as the fleet does.
func (e *testEnv) joinArgs(command, name string, more ...string) []string {
	args := []string{command, name, "--hub-url", e.fleet.Spoke(name).HubURL, "--heartbeat-seconds", strconv.Itoa(fleet.HeartbeatSeconds), "--privileged-namespaces=*"}
	if command == "join" {
		args = append(args, "--spoke-context", name, "--wait=false")
	}
	return append(args, more...)
}

// rejoin joins spokes with the plugin, does the kubelet's job for their agents and waits for them.
func (e *testEnv) rejoin(spokes ...string) {
	e.Helper()
	for _, name := range spokes {
		e.plugin(e.joinArgs("join", name)...)
		e.Must(e.fleet.Spoke(name).Agent.Revive(e.ctx))
		e.heal(name)
	}
}

// logOf returns a function that gives what a program has logged from now on.
func (e *testEnv) logOf(p *fleet.Program) func() string {
	read := func() string {
		e.Helper()
		all, err := os.ReadFile(p.Log)
		e.Must(err)
		return string(all)
	}
	before := len(read())
	return func() string { return read()[before:] }
}

// hubCredentials reads a spoke's Secret, and the hub credentials in it.
func (e *testEnv) hubCredentials(spoke string) (*corev1.Secret, credentials.Hub) {
	e.Helper()
	secret := &corev1.Secret{}
	e.Must(e.spoke(spoke).Get(e.ctx, client.ObjectKey{Namespace: names.AgentNamespace, Name: credentials.SecretName}, secret))
	hub, err := credentials.FromSecret(secret)
	e.Must(err)
	return secret, hub
}

// agentClient is a client with an agent's credentials.
func (e *testEnv) agentClient(creds credentials.Hub) client.Client {
	e.Helper()
	c, err := client.New(creds.Config(), client.Options{Scheme: e.hub.Scheme(), Mapper: e.hub.RESTMapper()})
	e.Must(err)
	return c
}

// podsOf identifies the pods of several workloads.
func podsOf(workloads ...workload) map[types.UID]string {
	all := map[types.UID]string{}
	for _, w := range workloads {
		maps.Copy(all, w.podUIDs())
	}
	return all
}

// requirePodsOf is podsOf for workloads that must each have pods.
func requirePodsOf(workloads ...workload) map[types.UID]string {
	all := map[types.UID]string{}
	for _, w := range workloads {
		w.env.Helper()
		maps.Copy(all, w.requirePods())
	}
	return all
}

// expectSamePods records the workloads' pods. verify fails if a pod has gone or been added since.
func (e *testEnv) expectSamePods(workloads ...workload) (verify func()) {
	e.Helper()
	before := requirePodsOf(workloads...)
	return func() {
		e.Helper()
		e.Must(check.Equal(podsOf(workloads...), before))
	}
}

// expectPodsSurvive records the workloads' pods. verify fails if one has gone since, and allows new pods.
func (e *testEnv) expectPodsSurvive(workloads ...workload) (verify func()) {
	e.Helper()
	before := requirePodsOf(workloads...)
	return func() {
		e.Helper()
		now := podsOf(workloads...)
		maps.DeleteFunc(now, func(uid types.UID, _ string) bool { return before[uid] == "" })
		e.Must(check.Equal(now, before))
	}
}

// awaitOrphans waits until a cluster's orphans in the test's namespace are exactly these.
func (e *testEnv) awaitOrphans(cluster string, want ...string) {
	e.Helper()
	e.Eventually(cluster+" lists its orphans", func() error {
		var got []string
		for _, orphan := range e.cluster(cluster).Status.Orphans {
			if orphan.Namespace == e.ns {
				got = append(got, orphan.Name)
			}
		}
		slices.Sort(got)
		return check.Equal(got, want)
	})
}

// awaitTakeover waits until each agent follows the hub's present Bundle, and has the workload ready.
func (w workload) awaitTakeover(want shares) {
	w.env.Helper()
	w.env.Eventually(w.name+" is taken over", func() error {
		var errs []error
		for cluster := range want {
			var b v1alpha1.Bundle
			err := w.env.hub.Get(w.env.ctx, client.ObjectKey{Namespace: names.ClusterNamespace(cluster), Name: names.Bundle(w.ref())}, &b)
			errs = append(errs, err, check.Equal(b.Status.ObservedGeneration, b.Generation), check.Equal(b.Status.Held, nil), check.Equal(b.Status.Ready, true))
		}
		return errors.Join(errs...)
	})
	w.awaitReady(want)
}
