package builder

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
	"github.com/flotilla-fleet/flotilla/spoke/internal/spoketest"
)

func TestAHungSpokeDelaysNoOtherAndAReconnectLeaksNothing(t *testing.T) {
	const requests = 3 * WorkersPerSpoke
	e := spoketest.Start(t, clock.RealClock{})
	// Namespaces stand in for Bundles: each is one request.
	for i := range requests {
		e.Must(e.Admin.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("request-", i)}}))
	}
	var hungStarted, hungFinished, healthyFinished atomic.Int32
	hanging, endHang := context.WithCancel(t.Context())
	defer endHang()
	r := reconcile.TypedFunc[mcreconcile.Request](func(_ context.Context, req mcreconcile.Request) (reconcile.Result, error) {
		if req.ClusterName == "healthy" {
			healthyFinished.Add(1)
			return reconcile.Result{}, nil
		}
		hungStarted.Add(1)
		<-hanging.Done()
		hungFinished.Add(1)
		return reconcile.Result{}, nil
	})
	isRequest := predicate.NewPredicateFuncs(func(obj client.Object) bool { return strings.HasPrefix(obj.GetName(), "request-") })
	e.Must(Complete(e.Manager, "test", Options{Workers: WorkersPerSpoke + 1, Clock: clock.RealClock{}}, r, func(spoke *provider.Spoke) []Source {
		return []Source{Kind(spoke, &corev1.Namespace{}, ByName, isRequest)}
	}))
	e.StartManager()

	// 1. A spoke that hangs takes only its own workers.
	e.Connect("hung")
	e.Eventually("the hung spoke has its workers", func() bool { return hungStarted.Load() >= WorkersPerSpoke })
	healthy := e.Connect("healthy")
	e.Eventually("the other spoke is reconciled", func() bool { return healthyFinished.Load() == requests })
	if got := hungStarted.Load(); got != WorkersPerSpoke {
		t.Fatalf("the hung spoke has %d workers, want %d", got, WorkersPerSpoke)
	}

	// 2. No request that waited for a worker is lost.
	endHang()
	e.Eventually("the waiting requests are reconciled", func() bool { return hungFinished.Load() == requests })

	// 3. A new connection enqueues everything again, and leaves no goroutine of the old connection's sources.
	before := sourceGoroutines()
	healthy.Disconnect(errors.New("the test ends it"))
	e.Eventually("the new connection is reconciled", func() bool { return healthyFinished.Load() == 2*requests })
	e.Eventually("the old connection's goroutines have ended", func() bool { return sourceGoroutines() <= before })
}

// sourceGoroutines counts the goroutines that multicluster-runtime has started.
func sourceGoroutines() int {
	stacks := make([]byte, 8<<20)
	stacks = stacks[:runtime.Stack(stacks, true)]
	return strings.Count(string(stacks), "created by sigs.k8s.io/multicluster-runtime/")
}
