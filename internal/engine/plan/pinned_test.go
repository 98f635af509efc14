package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// settle plans once, and lets every cluster report its new share as ready.
func settle(in *Input) Result {
	res := mustPlan(*in)
	in.State, in.Observed = res.State, map[string]ObservedShare{}
	for name, share := range res.Shares {
		in.Observed[name] = ObservedShare{Assignment: share.Assignment, ProvenRevision: share.Revision, Acknowledged: true, Done: true, Ready: share.Replicas, Scheduled: share.Replicas}
	}
	return res
}

func TestOnlyAScaleDownLowersAPinnedShare(t *testing.T) {
	divided := []string{
		``, `maxClusters: 1`, `maxClusters: 2, spreadBy: region`, `clusterNames: [a]`, `clusterNames: [b, d]`, `strategy: Capacity`,
		`strategy: Packed, maxClusters: 2`, `preferences: [{maxReplicas: 1}]`, `preferences: [{clusterNames: [a, b], weight: 0}]`,
		`preferences: [{clusterNames: [d], minReplicas: 5}]`, `rebalance: Manual`, `failover: {afterSeconds: 0}`,
	}
	// Leaving this strategy lowers the fleet's total, so it is a scale-down.
	duplicated := []string{`strategy: Duplicated`, `strategy: Duplicated, maxClusters: 1`, `strategy: Duplicated, clusterNames: [c], rebalance: Manual`}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		placements := [][]string{divided, divided, duplicated}[seed%3]
		env := newTestEnv(t, 4, 6, "placement: {"+placements[0]+"}")
		in := env.input()
		in.Capacity = fitFunc(func(string, string) int64 { return int64(random.IntN(4)) })
		in.Policy.Pin()
		var events []string
		for step := range 30 {
			count, before := in.Count, maps.Clone(in.Observed)
			c := &in.Clusters[random.IntN(len(in.Clusters))]
			event := random.IntN(8)
			switch event {
			case 0:
				in.Count = random.Int32N(10)
			case 1:
				placement := placements[random.IntN(len(placements))]
				env.setSpec("placement: {" + placement + "}")
				in.Policy, events = env.policy, append(events, placement)
				in.Policy.Pin()
			case 2:
				c.Taints = drain
			case 3:
				c.Taints, c.Disallowed = nil, ""
			case 4:
				c.Live, c.Since = !c.Live, in.Now
			case 5:
				c.Disallowed = "it is disallowed"
			case 6:
				in.Rebalance = strconv.Itoa(step)
			}
			in.Now, events = in.Now.Add(time.Hour), append(events, fmt.Sprintf("%d on %s, count %d", event, c.Name, in.Count))
			settle(&in)
			for name, was := range before {
				if is := in.Observed[name]; is.Replicas < was.Replicas && in.Count >= count || is.Replaced {
					t.Fatalf("seed %d: %s went from %+v to %+v after %q", seed, name, was.Assignment, is.Assignment, events)
				}
			}
		}
	}
}

func TestPinnedSaysWhatItBlocks(t *testing.T) {
	env := newTestEnv(t, 2, 4, "")
	in := env.input()
	in.Policy.Pin()
	settle(&in)
	in.Clusters[0].Taints = drain
	res := settle(&in)
	env.compare(fmt.Sprint(res.Placed, res.Shares["a"].Replicas, res.Shares["b"].Replicas), "false 2 2", res.Reason+": "+res.Message,
		[]string{v1alpha1.ReasonPinned + ": The replicas on a stay although it is drained"})
	// A scale-down takes from the cluster that is to be emptied.
	in.Count = 2
	res = settle(&in)
	env.compare(fmt.Sprint(res.Placed, res.Shares["a"].Replicas, res.Shares["b"].Replicas), "true 0 2", res.Message, nil)
}

func TestAPinnedShareReturnsToItsData(t *testing.T) {
	env := newTestEnv(t, 2, 2, "placement: {clusterNames: [a]}")
	in := env.input()
	in.Policy.Pin()
	settle(&in)
	env.setSpec("placement: {preferences: [{clusterNames: [b], weight: 100}]}")
	in.Policy = env.policy
	in.Policy.Pin()
	scale := func(count int32, want string) {
		t.Helper()
		in.Count = count
		res := settle(&in)
		env.compare(fmt.Sprint(res.Shares["a"].Replicas, res.Shares["b"].Replicas, res.Unplaced), want, res.Message, nil)
	}
	scale(0, "0 0 0")
	in.Clusters[0].Live = false
	scale(2, "0 0 2")
	in.Clusters[0].Live, in.Clusters[0].Taints = true, cordon
	scale(2, "0 0 2")
	in.Clusters[0].Taints = drain
	scale(3, "0 1 2")
	in.Clusters[0].Taints = nil
	scale(3, "2 1 0")
}

func TestAClusterThatLacksSupportKeepsItsShareAndGetsNoMore(t *testing.T) {
	env := newTestEnv(t, 4, 2, "placement: {clusterNames: [a, b]}")
	in := env.input()
	settle(&in)
	env.setSpec("")
	in.Policy, in.Count = env.policy, 5
	in.Clusters[0].Unsupported, in.Clusters[2].Unsupported = "it is too old", "it is too old"
	res := settle(&in)
	env.compare(fmt.Sprint(res.Shares["a"].Replicas, res.Shares["b"].Replicas, res.Shares["c"].Replicas, res.Shares["d"].Replicas), "1 2 0 2",
		res.Message, []string{"No new replicas go to a, c: it is too old."})
}

func TestAnUnhealthyObjectNeitherReplacesNorReleasesReplicas(t *testing.T) {
	for unhealthy, want := range map[string]string{"": "2 0", "a": "2 0", "b": "2 2"} {
		env := newTestEnv(t, 2, 2, "placement: {clusterNames: [a]}")
		in := env.input()
		settle(&in)
		env.setSpec("placement: {clusterNames: [b]}")
		in.Policy = env.policy
		spoil := func() {
			if c, ok := in.Observed[unhealthy]; ok {
				c.Unhealthy, c.Done = true, false
				if unhealthy == "a" {
					// An undivided copy with an unhealthy object reports no ready replica.
					c.Ready = 0
				}
				in.Observed[unhealthy] = c
			}
		}
		spoil()
		first := settle(&in).Shares["a"].Replicas
		spoil()
		if got := fmt.Sprint(first, settle(&in).Shares["a"].Replicas); got != want {
			t.Errorf("with an unhealthy object on %q, the share of a is %s, want %s", unhealthy, got, want)
		}
	}
}
