package hub

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestReportsThatKeepComingHoldUpNoRise(t *testing.T) {
	e := newEnv(t)
	a := e.join("a", neverSilent)
	w := e.deploy("image: v1, replicas: 1", a)
	b, reports := w.bundle(a), 0
	e.beforeBundleUpdate.Store(new(func() {
		reports++
		if err := a.agent.Status().Patch(e.ctx, b, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"resourceCount":%d}}`, reports))); err != nil {
			t.Error(err)
		}
	}))
	defer e.beforeBundleUpdate.Store(nil)

	w.edit("replicas: 2")
	written := w.bundle(a)
	must(t, equal(written.Spec.Replicas, 2))
	must(t, equal(written.Status.ResourceCount, 1))
}

func TestAReportInBetweenFailsAWriteThatCouldStopPods(t *testing.T) {
	for _, edit := range []string{"replicas: 1", "image: v2"} {
		t.Run(edit, func(t *testing.T) {
			e := newEnv(t)
			a := e.join("a", neverSilent)
			w := e.deploy("image: v1, replicas: 2", a)
			b := w.bundle(a)
			generation := b.Generation
			var attempts atomic.Int32
			e.beforeBundleUpdate.Store(new(func() {
				if attempts.Add(1) > 1 {
					return
				}
				if err := a.agent.Status().Patch(e.ctx, b, client.RawPatch(types.MergePatchType, []byte(`{"status":{"resourceCount":7}}`))); err != nil {
					t.Error(err)
				}
			}))
			defer e.beforeBundleUpdate.Store(nil)

			w.patchSpec(w.object(), edit)
			e.eventually("the Bundle is written", func() error { return equal(w.bundle(a).Generation > generation, true) })
			must(t, equal(attempts.Load() > 1, true))
		})
	}
}

func TestTheHubPlansAgainIfABundlesSpecHasChanged(t *testing.T) {
	e := newEnv(t)
	a := e.join("a", neverSilent)
	w := e.deploy("image: v1, replicas: 1", a)
	b := w.bundle(a)
	edited := b.Generation + 1
	e.beforeBundleUpdate.Store(new(sync.OnceFunc(func() {
		if err := e.admin.Patch(e.ctx, b, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"adopt":true}}`))); err != nil {
			t.Error(err)
		}
	})))

	w.patchSpec(w.object(), "replicas: 2")
	e.eventually("the share rises", func() error { return equal(w.bundle(a).Spec.Replicas, 2) })
	// An agent that has applied the edit would take any other successor for a restored hub's.
	must(t, equal(slices.ContainsFunc(w.bundle(a).Spec.Predecessors, func(o v1alpha1.PastOrder) bool { return o.Generation == edited }), true))
}
