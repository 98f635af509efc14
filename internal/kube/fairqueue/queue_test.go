package fairqueue

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

func newQueue(t *testing.T, clk clock.WithDelayedExecution) *queue[string] {
	t.Helper()
	made := ByTenant(clk, func(item string) string { return strings.Split(item, "/")[0] })(t.Name(), workqueue.DefaultTypedControllerRateLimiter[string]())
	t.Cleanup(made.ShutDown)
	q, ok := made.(*queue[string])
	if !ok {
		t.Fatalf("got a %T", made)
	}
	return q
}

func addMany(add func(string), tenant string, n int) {
	for i := range n {
		add(fmt.Sprint(tenant, "/", i))
	}
}

func drain(q *queue[string]) (order []string) {
	for q.Len() > 0 {
		item, _ := q.Get()
		q.Done(item)
		order = append(order, item)
	}
	return order
}

func TestABurstDelaysNoOtherTenant(t *testing.T) {
	q := newQueue(t, clock.RealClock{})
	addMany(q.Add, "noisy", 1000)
	addMany(q.Add, "noisy", 1000)
	addMany(func(item string) { q.AddAfter(item+"/asleep", time.Hour) }, "quiet", 1000)
	addMany(q.Add, "quiet", 20)
	order := drain(q)
	if len(order) != 1020 {
		t.Fatalf("got %d items, want 1020", len(order))
	}
	for i := range 20 {
		if others := slices.Index(order, fmt.Sprint("quiet/", i)) - i; others >= 2*(i+1) {
			t.Errorf("quiet/%d waited for %d of the burst", i, others)
		}
	}
	if len(q.waiting)+len(q.backlog) > 0 {
		t.Errorf("an empty queue still counts %v", q.backlog)
	}
}

func TestALowPriorityItemWaitsUnlessItIsAddedAgain(t *testing.T) {
	q := newQueue(t, clock.RealClock{})
	addMany(func(item string) { AddLowPriority(q, item) }, "a", 3)
	q.Add("b/0")
	q.Add("a/2")
	if got, want := drain(q), []string{"b/0", "a/2", "a/0", "a/1"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestATimerSetAtStartUpDoesNotComeLast(t *testing.T) {
	q := newQueue(t, clock.RealClock{})
	addMany(q.Add, "noisy", 100)
	q.AddWithOpts(priorityqueue.AddOpts{After: time.Nanosecond, Priority: new(handler.LowPriority)}, "quiet/0")
	err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return q.Len() == 101, nil })
	if at := slices.Index(drain(q), "quiet/0"); err != nil || at != 1 {
		t.Errorf("the item came at %d, want 1 (%v)", at, err)
	}
}

func TestAnItemKeepsItsEarliestTimeUntilItIsTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, start := newQueue(t, clock.RealClock{}), time.Now()
		for _, after := range []time.Duration{time.Hour, time.Second, time.Minute} {
			q.AddAfter("a/0", after)
		}
		q.AddAfter("a/1", 2*time.Second)
		q.Add("a/1")
		q.AddAfter("a/2", 2*time.Hour)
		var got []string
		for range 3 {
			item, _ := q.Get()
			q.Done(item)
			got = append(got, fmt.Sprint(item, " at ", time.Since(start)))
		}
		if want := []string{"a/1 at 0s", "a/0 at 1s", "a/2 at 2h0m0s"}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestDelaysRunOnTheInjectedClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clk := clocktesting.NewFakeClock(time.Time{})
		q := newQueue(t, clk)
		q.AddAfter("a/0", time.Hour)
		for want, step := range []time.Duration{time.Hour - 1, 1} {
			clk.Step(step)
			synctest.Wait()
			if got := q.Len(); got != want {
				t.Errorf("after %s the queue has %d items, want %d", clk.Since(time.Time{}), got, want)
			}
		}
	})
}

func TestDelayedItemsCountAsRetries(t *testing.T) {
	q := newQueue(t, clock.RealClock{})
	retries := func() (total float64) {
		families, err := metrics.Registry.Gather()
		if err != nil {
			t.Fatal(err)
		}
		for _, family := range families {
			for _, series := range family.GetMetric() {
				if family.GetName() == "workqueue_retries_total" && series.GetLabel()[0].GetValue() == t.Name() {
					total += series.GetCounter().GetValue()
				}
			}
		}
		return total
	}
	before := retries()
	q.AddAfter("a/0", time.Hour)
	q.AddRateLimited("a/1")
	q.Add("a/2")
	q.Len() // Flushes the adds.
	if got := retries() - before; got != 2 {
		t.Errorf("counted %v retries, want 2", got)
	}
}
