package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// twinCapacity gives each twin the free capacity of its original.
type twinCapacity struct{ originals CapacityChecker }

func (c twinCapacity) Fit(cluster, revision string) (int64, error) {
	original, _, _ := strings.Cut(cluster, "/")
	return c.originals.Fit(original, revision)
}

func (c twinCapacity) FitAfterUpdate(cluster, revision string) (int64, error) {
	original, _, _ := strings.Cut(cluster, "/")
	return c.originals.FitAfterUpdate(original, revision)
}

// withTwins adds that many idle copies of each cluster.
func withTwins(in Input, twins int) Input {
	originals, checker := in.Clusters, in.Capacity
	in.Clusters = slices.Clone(originals)
	for _, c := range originals {
		for i := range twins {
			twin := c
			twin.Name = fmt.Sprint(c.Name, "/", i)
			in.Clusters = append(in.Clusters, twin)
		}
	}
	in.Capacity = twinCapacity{checker}
	return in
}

func TestTheShortlistChangesNoPlan(t *testing.T) {
	t.Parallel()
	var plans, shortened int
	for seed := *firstSeed; seed < *firstSeed+*histories/20; seed++ {
		newScenario(seed).firstViolation(func(in Input) Result {
			enlarged := withTwins(in, 2+plans%11)
			if plans++; plans%2 == 0 {
				enlarged.Count %= 5
			}
			got, want := mustPlan(enlarged), must(planWith(enlarged, false))
			if _, partial := plannerOf(&enlarged).shortlist(); partial {
				shortened++
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatalf("with -seed %d (-all +shortlist):\n%s", seed, diff)
			}
			return mustPlan(in)
		})
	}
	if shortened < plans/10 {
		t.Errorf("only %d of %d plans left a cluster out", shortened, plans)
	}
}
