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
	"github.com/flotilla-fleet/flotilla/internal/credentials"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
)

// chapter is a test that needs a whole fleet to itself, and leaves it working.
type chapter struct {
	name string
	run  func(*story)
}

// runChapters runs them in turn on a new fleet of eu-1 and eu-2, until one fails.
func runChapters(t *testing.T, chapters ...chapter) {
	t.Helper()
	// A leader exits when its API server fails, and no kubelet would start it again.
	alone := []string{"--leader-elect=false"}
	runChaptersOn(t, fleet.Options{Spokes: fleet.DefaultSpokes()[:2], HubArgs: alone, AgentArgs: alone}, chapters...)
}

// runChaptersOn does that on a fleet of the test's choice.
func runChaptersOn(t *testing.T, options fleet.Options, chapters ...chapter) {
	t.Helper()
	dir, err := os.MkdirTemp("", "flotilla-e2e-") //nolint:usetesting // The logs must outlast a failure.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("The fleet's logs are in %s/logs", dir)
		} else {
			_ = os.RemoveAll(dir)
		}
	})
	options.Dir, options.Audit = dir, true
	f, err := fleet.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := f.Stop(); err != nil {
			t.Error(err)
		}
	})
	for _, c := range chapters {
		if !t.Run(c.name, func(t *testing.T) { c.run(beginOn(t, f)) }) {
			return
		}
	}
}

// plugin runs "kubectl flotilla" with no namespace, and returns its standard output.
func (s *story) plugin(args ...string) string {
	s.Helper()
	out, err := s.fleet.Kubectl(s.ctx, "", append([]string{"flotilla"}, args...)...)
	s.must(err)
	return out
}

// pluginRefuses runs it, and wants a failure that says why.
func (s *story) pluginRefuses(why string, args ...string) {
	s.Helper()
	out, err := s.fleet.Kubectl(s.ctx, "", append([]string{"flotilla"}, args...)...)
	if err == nil {
		s.Fatalf("%q succeeded: %s", args, out)
	}
	s.must(contains(err.Error(), why))
}

// memberArgs are the arguments with which join or invite gives a spoke its usual link.
func (s *story) memberArgs(command, name string, more ...string) []string {
	args := []string{command, name, "--hub-url", s.fleet.Spoke(name).HubURL, "--heartbeat-seconds", strconv.Itoa(fleet.HeartbeatSeconds), "--privileged-namespaces=*"}
	if command == "join" {
		args = append(args, "--spoke-context", name, "--wait=false")
	}
	return append(args, more...)
}

// rejoin joins spokes with the plugin, does the kubelet's job for their agents and waits for them.
func (s *story) rejoin(spokes ...string) {
	s.Helper()
	for _, name := range spokes {
		s.plugin(s.memberArgs("join", name)...)
		s.must(s.fleet.Spoke(name).Agent.Revive(s.ctx))
		s.heal(name)
	}
}

// logOf returns a function that gives what a program has logged from now on.
func (s *story) logOf(p *fleet.Program) func() string {
	read := func() string {
		s.Helper()
		all, err := os.ReadFile(p.Log)
		s.must(err)
		return string(all)
	}
	before := len(read())
	return func() string { return read()[before:] }
}

// access reads a spoke's Secret, and the way to the hub in it.
func (s *story) access(spoke string) (*corev1.Secret, credentials.Hub) {
	s.Helper()
	secret := &corev1.Secret{}
	s.must(s.spoke(spoke).Get(s.ctx, client.ObjectKey{Namespace: names.AgentNamespace, Name: credentials.SecretName}, secret))
	hub, err := credentials.FromSecret(secret)
	s.must(err)
	return secret, hub
}

// asAgent is a client with an agent's credentials.
func (s *story) asAgent(access credentials.Hub) client.Client {
	s.Helper()
	c, err := client.New(access.Config(), client.Options{Scheme: s.hub.Scheme(), Mapper: s.hub.RESTMapper()})
	s.must(err)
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

// undisturbed notes the workloads' pods. The function that it returns fails if any has gone or been added.
func (s *story) undisturbed(workloads ...workload) func() {
	s.Helper()
	before := podsOf(workloads...)
	if len(before) == 0 {
		s.Fatal("there are no pods to watch")
	}
	return func() {
		s.Helper()
		s.must(equal(podsOf(workloads...), before))
	}
}

// survivors notes them too, and its function allows for more.
func (s *story) survivors(workloads ...workload) func() {
	before := podsOf(workloads...)
	return func() {
		s.Helper()
		now := podsOf(workloads...)
		maps.DeleteFunc(now, func(uid types.UID, _ string) bool { return before[uid] == "" })
		s.must(equal(now, before))
	}
}

// awaitOrphans waits until a cluster's orphans in the story's namespace are exactly these.
func (s *story) awaitOrphans(cluster string, want ...string) {
	s.Helper()
	s.eventually(cluster+" lists its orphans", func() error {
		var got []string
		for _, orphan := range s.cluster(cluster).Status.Orphans {
			if orphan.Namespace == s.ns {
				got = append(got, orphan.Name)
			}
		}
		slices.Sort(got)
		return equal(got, want)
	})
}

// awaitTakeover waits until each agent follows the hub's present Bundle, and has the workload ready.
func (w workload) awaitTakeover(want shares) {
	w.s.Helper()
	w.s.eventually(w.name+" is taken over", func() error {
		var errs []error
		for cluster := range want {
			var b v1alpha1.Bundle
			err := w.s.hub.Get(w.s.ctx, client.ObjectKey{Namespace: names.ClusterNamespace(cluster), Name: names.Bundle(w.ref())}, &b)
			errs = append(errs, err, equal(b.Status.ObservedGeneration, b.Generation), equal(b.Status.Held, nil), equal(b.Status.Ready, true))
		}
		return errors.Join(errs...)
	})
	w.awaitReady(want)
}
