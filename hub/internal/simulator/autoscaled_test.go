package simulator

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
)

// disturb changes the load or the fleet, and says how.
func (w *autoscaledWorld) disturb(g generator) string {
	c := w.cluster(g.cluster())
	switch g.IntN(13) {
	case 0, 1, 2:
		w.setLoad(g.load())
		return fmt.Sprintf("the load becomes %d", w.load)
	case 3, 4:
		w.cut(c)
		return c.Name + " is cut off"
	case 5:
		w.heal(c)
		return "the connection to " + c.Name + " is restored"
	case 6:
		taints := pick(g, nil, drain, drain, cordon)
		c.edit(func(rc *v1alpha1.RemoteCluster) { rc.Spec.Taints = taints })
		return fmt.Sprintf("%s gets the taints %v", c.Name, taints)
	case 7:
		image := fmt.Sprintf("%s-%d", pick(g, good, slow, slow, crashing), g.IntN(2))
		w.edit(func(m *manifest) { m.image = image })
		return "the image becomes " + image
	case 8:
		w.restartHub()
		return "the hub restarts"
	case 9:
		w.stuck[c.Name] = !w.stuck[c.Name]
		return fmt.Sprintf("the usage reports of %s are stuck: %t", c.Name, w.stuck[c.Name])
	case 10:
		limit := 1 + g.Int32N(3)
		w.edit(func(m *manifest) {
			m.placement = &v1alpha1.Placement{Preferences: []v1alpha1.Preference{{MaxReplicas: &limit}}}
		})
		return fmt.Sprintf("each cluster takes at most %d replicas", limit)
	case 11:
		hard := 1 + g.Int64N(maxCount)
		w.setQuota("pods", hard, "")
		return fmt.Sprintf("the quota becomes %d pods", hard)
	default:
		c.sickness = pick(g, healthy, noPulls, noScheduler, quotaOfOne)
		return fmt.Sprintf("%s becomes %s", c.Name, c.sickness)
	}
}

// load needs up to two thirds of maxCount, which leaves room for a runaway to show.
func (g generator) load() int64 { return 100 + g.Int64N(podTarget*maxCount*2/3) }

func TestSimulatedAutoscaling(t *testing.T) {
	e, broken := engine.New(), map[string]int{}
	var rises, falls int
	for seed := *firstSeed; seed < *firstSeed+max(1, *histories/10); seed++ {
		g := generator{Rand: rand.New(rand.NewPCG(seed, 2))}
		g.clusters = 2 + g.IntN(3)
		w := newAutoscaledWorld(newWorld(e, fmt.Sprint("web-", seed%3), g.clusters, 1+g.Int32N(8), false), pick(g, 0, g.load(), g.load(), g.load()))
		story := []string{fmt.Sprintf("With -seed %d: %d replicas, %d clusters, a load of %d", seed, w.manifest.count, g.clusters, w.load)}
		w.run(time.Minute)
		for i := 3 + g.IntN(6); i > 0 && w.violated == nil; i-- {
			what, d := w.disturb(g), pick(g, 15*time.Second, 45*time.Second, 3*time.Minute, 8*time.Minute)
			w.run(d)
			story = append(story, fmt.Sprintf("%s, and %s pass [%d: %s]", what, d, w.manifest.count, w))
		}
		if w.checkSettled(); w.violated != nil {
			if broken[w.violated.check]++; broken[w.violated.check] <= 3 {
				t.Errorf("%s\nbreaks %q: %s", strings.Join(story, "\n  "), w.violated.check, w.violated.detail)
			}
		}
		rises, falls = rises+w.rises, falls+w.falls
	}
	if t.Logf("The count rose %d times, and fell %d times", rises, falls); len(broken) > 0 {
		t.Errorf("so many histories break each promise: %v", broken)
	}
}

// fiveAndFive has ten autoscaled replicas at their target on a and b, and none on any other cluster.
func fiveAndFive(clusters int, placement string) *autoscaledWorld {
	w := newAutoscaledWorld(newWorld(engine.New(), "web", clusters, 10, false), 10*podTarget)
	w.edit(func(m *manifest) { m.placement = parse[v1alpha1.Placement](placement) })
	for _, c := range w.clusters[2:] {
		c.edit(func(rc *v1alpha1.RemoteCluster) { rc.Spec.Taints = cordon })
	}
	w.run(time.Minute)
	return w
}

func (w *autoscaledWorld) expectCount(t *testing.T, want int32) {
	t.Helper()
	if w.run(longWait); w.violated != nil || w.manifest.count != want {
		t.Fatalf("the count is %d, want %d: %s; violated: %v", w.manifest.count, want, w, w.violated)
	}
}

func TestAMoveDoesNotPassForASilentSharesReplacement(t *testing.T) {
	w := fiveAndFive(3, "failover: {enabled: false}")
	w.cut(w.cluster("a"))
	w.run(2 * time.Minute)
	w.cluster("c").edit(func(rc *v1alpha1.RemoteCluster) { rc.Spec.Taints = nil })
	w.cluster("b").edit(func(rc *v1alpha1.RemoteCluster) { rc.Spec.Taints = drain })
	w.setLoad(3 * podTarget)
	w.expectCount(t, 10)
}

func TestAFullQuotaDoesNotKeepTheCountUpAfterAFailover(t *testing.T) {
	w := fiveAndFive(2, "{}")
	w.setQuota("pods", 10, "")
	w.setLoad(12 * podTarget)
	w.expectCount(t, 12)
	w.cut(w.cluster("a"))
	w.run(longWait)
	w.setLoad(podTarget)
	w.expectCount(t, 1)
}
