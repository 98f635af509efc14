package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet"
)

var (
	soakTime      = flag.Duration("soak.time", 0, "How long TestSoak mixes faults and edits; 0 skips it.")
	soakWorkloads = flag.Int("soak.workloads", 100, "How many workloads it has.")
	soakSeed      = flag.Uint64("soak.seed", 1, "What picks its steps.")
)

// soakPace is the time between steps. A run's length fixes their number, so a seed replays on any machine.
const soakPace = 500 * time.Millisecond

// Targets of faults.
const theHub, agentOf, connectionOf = "the hub", "the agent of ", "the connection of "

func TestSoak(t *testing.T) {
	if *soakTime == 0 {
		t.Skip("It takes over ten minutes: make soak")
	}
	f := startFleet(t, fleet.Options{})
	t.Cleanup(func() { f.stop(t) })
	runSoak(newEnvOn(t, f.Fleet), *soakSeed, *soakWorkloads, int(*soakTime/soakPace))
}

// shortSoak keeps the soak itself working.
func shortSoak(e *testEnv) { runSoak(e, 1, 8, 40) }

// soakWorkload is one workload of a soak, and what the user wants of it now.
type soakWorkload struct {
	workload
	// A steady workload is never edited, and never drained or failed over, so none of its pods may change.
	// A workload of fixed size is never scaled or deleted, so the fleet must always have that many ready pods.
	steady, fixedSize bool
	// rollsBack gives the workload a short deadline, and onFailure: Rollback.
	rollsBack bool

	exists   bool
	replicas int32
	clusters []string
	// images are all that the workload has had, oldest first.
	images []soakImage
}

type soakImage struct {
	name  string
	since time.Time
}

type soak struct {
	*testEnv
	random    *rand.Rand
	workloads []*soakWorkload
	// repairs holds what ends each fault, by the step at which it is due.
	repairs map[int][]func()
	faulted map[string]bool
	counts  map[string]int
	// drained is the cluster that is drained now, if any.
	drained string
}

func runSoak(e *testEnv, seed uint64, workloads, steps int) {
	k := &soak{testEnv: e, random: rand.New(rand.NewPCG(seed, 0)), repairs: map[int][]func(){}, faulted: map[string]bool{}, counts: map[string]int{}}
	e.Logf("Seed %d: %d steps over %d workloads", seed, steps, workloads)
	bundles := record[*v1alpha1.Bundle](e, e.hub, &v1alpha1.BundleList{}, client.MatchingLabels{v1alpha1.LabelNamespace: e.ns})
	deletions := k.recordDeletions()

	e.apply(`{apiVersion: v1, kind: Secret, metadata: {name: key, labels: {flotilla.dev/propagate: "true"}}, stringData: {KEY: value}}`)
	var steady []workload
	for i := range workloads {
		kind := []string{"Runner", "PodSpecWorkload", "WorkerPool"}[i%3]
		w := &soakWorkload{
			workload: e.workload(kind, fmt.Sprint("w", i)), steady: i%4 == 0, fixedSize: i%2 == 1, rollsBack: i%8 >= 5,
			replicas: 3, clusters: e.fleet.SpokeNames(),
		}
		w.nextImage("v")
		if k.workloads = append(k.workloads, w); w.steady {
			steady = append(steady, w.workload)
		}
		k.put(w)
	}
	k.awaitConverged()
	verify, podLives := e.expectSamePods(steady...), k.recordPods()

	pace := time.NewTicker(soakPace)
	defer pace.Stop()
	for step := 0; step < steps || len(k.repairs) > 0; step++ {
		for _, repair := range k.repairs[step] {
			repair()
		}
		delete(k.repairs, step)
		k.reviveLeaders()
		if step < steps {
			k.act(step)
		}
		<-pace.C
	}

	e.heal(e.fleet.SpokeNames()...)
	k.awaitCrashesNamed()
	k.fixAll()
	k.awaitConverged()
	k.drainForGood(eu2)
	k.awaitConverged()
	e.Eventually("nothing is left over", k.noLeftovers)
	verify()
	versions, lives := bundles(), podLives()
	k.checkPods(lives, versions)
	deleted := deletions()
	if len(deleted) == 0 {
		e.Error("the audit logs show no deletion to check: take more steps")
	}
	e.Must(allRequested(deleted, versions), e.fleet.Err())
	e.Logf("Converged after %v, with %d requested deletions on spokes", k.counts, len(deleted))
}

// fixAll gives a working image to each workload whose rollout has failed, or may have.
func (k *soak) fixAll() {
	for _, w := range k.workloads {
		if w.exists && !w.steady && (w.rollsBack || isBad(w.image())) {
			w.rollsBack = false
			w.nextImage("v")
			k.put(w)
		}
	}
}

// drainForGood drains a cluster, and lets every workload use the others.
func (k *soak) drainForGood(spoke string) {
	k.drain(spoke)
	k.drained = spoke
	for _, w := range k.workloads {
		if w.clusters = k.fleet.SpokeNames(); w.exists {
			k.put(w)
		}
	}
}

// reviveLeaders does the kubelet's job for a program that has lost its lease on a busy machine.
func (k *soak) reviveLeaders() {
	programs := map[string]*fleet.Program{theHub: k.fleet.Hub.Controller}
	for _, spoke := range k.fleet.Spokes {
		programs[agentOf+spoke.Name] = spoke.Agent
	}
	for target, program := range programs {
		if !k.faulted[target] {
			k.Must(program.Revive(k.ctx))
		}
	}
}

// put applies the workload as the user now wants it.
func (k *soak) put(w *soakWorkload) {
	k.Helper()
	fields := map[string]string{
		"Runner":          "image: %s, envFrom: [{secretRef: {name: key}}]",
		"PodSpecWorkload": "podSpec: {containers: [{name: c, image: %s, ports: [{containerPort: 80}]}]}",
		"WorkerPool":      "ateomImage: %s",
	}[w.kind.Name]
	placement, rollout := "failover: {afterSeconds: 10}", ""
	if w.steady {
		placement = "failover: {enabled: false}, tolerations: [{operator: Exists}]"
	}
	if w.rollsBack {
		rollout = "onFailure: Rollback, progressDeadlineSeconds: 10"
	}
	k.create(w.kind.Name, w.name, fmt.Sprintf(fields+", replicas: %d, placement: {clusterNames: [%s], %s}, rollout: {%s}",
		w.image(), w.replicas, strings.Join(w.clusters, ", "), placement, rollout))
	w.exists = true
}

// badImage starts the name of an image whose pods crash.
const badImage = "crashing-"

func isBad(image string) bool { return strings.HasPrefix(image, badImage) }

func (w *soakWorkload) image() string { return w.images[len(w.images)-1].name }

func (w *soakWorkload) nextImage(prefix string) {
	w.images = append(w.images, soakImage{fmt.Sprint(prefix, len(w.images)), time.Now()})
}

// act takes one step. It draws the same numbers whatever the fleet does, so that a seed replays.
func (k *soak) act(step int) {
	spokes := k.fleet.SpokeNames()
	roll, w, spoke := k.random.IntN(100), k.workloads[k.random.IntN(len(k.workloads))], spokes[k.random.IntN(len(spokes))]
	replicas, lasts := k.random.Int32N(5), 1+k.random.IntN(min(60, 3*len(k.workloads)))
	fault := func(what, target string, start func() error, end func()) {
		if !k.faulted[target] {
			k.logStep(step, what, target)
			k.Must(start())
			k.faulted[target] = true
			k.repairs[step+lasts] = append(k.repairs[step+lasts], end, func() { delete(k.faulted, target) })
		}
	}
	kill := func(target string, p *fleet.Program) {
		fault("kill", target, func() error { p.Kill(); return nil }, func() { k.Must(p.Revive(k.ctx)) })
	}
	heal := func() { k.Must(k.fleet.Heal(spoke)) }

	switch {
	case roll < 2:
		kill(theHub, k.fleet.Hub.Controller)
	case roll < 5:
		kill(agentOf+spoke, k.fleet.Spoke(spoke).Agent)
	case roll < 7:
		fault("cut", connectionOf+spoke, func() error { return k.fleet.Cut(spoke) }, heal)
	case roll < 8:
		fault("freeze", connectionOf+spoke, func() error { return k.fleet.Freeze(spoke) }, heal)
	case roll < 10:
		fault("drain", "a cluster", func() error { k.drain(spoke); return nil }, func() { k.patch(k.hub, k.cluster(spoke), "{spec: {taints: null}}") })
	case w.steady:
	case !w.exists:
		// Its deletion may be waiting for a hub that is down.
		if apierrors.IsNotFound(k.hub.Get(k.ctx, k.key(w.name), w.object())) {
			k.logStep(step, "create", w.name)
			k.put(w)
		}
	case roll < 22 && !w.fixedSize:
		k.logStep(step, "delete", w.name)
		k.Must(k.hub.Delete(k.ctx, w.object()))
		w.exists = false
	case roll < 45 && !w.fixedSize:
		k.logStep(step, "scale", w.name)
		w.replicas = replicas
		k.put(w)
	case roll < 75 && roll%3 == 0:
		k.logStep(step, "break", w.name)
		w.nextImage(badImage)
		k.put(w)
	case roll < 75:
		k.logStep(step, "update", w.name)
		w.nextImage("v")
		k.put(w)
	default:
		k.logStep(step, "move", w.name)
		if w.clusters = spokes; roll < 90 {
			w.clusters = slices.DeleteFunc(spokes, func(name string) bool { return name == spoke })
		}
		k.put(w)
	}
}

func (k *soak) logStep(step int, what, target string) {
	k.counts[what]++
	k.Logf("%s step %d: %s %s", time.Now().Format(time.TimeOnly), step, what, target)
}
