package expectations

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func object(uid types.UID, version string) client.Object {
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: uid, ResourceVersion: version}}
}

func TestCacheMustShowEveryWrite(t *testing.T) {
	clk := clocktesting.NewFakeClock(time.Time{})
	tr := NewTracker[string](clk)
	expect := func(want Freshness, cached ...client.Object) {
		t.Helper()
		if got := tr.Check("w", cached...); got != want {
			t.Fatalf("freshness %d, want %d", got, want)
		}
	}
	tr.RecordWrite("w", object("a", "10"))
	tr.RecordWrite("w", object("b", "11"))
	tr.RecordWrite("other", object("c", "12"))

	expect(Stale, object("a", "9"), object("b", "11"))
	expect(Stale)
	clk.Step(CacheSyncTimeout - 1)
	expect(Stale)
	clk.Step(1)
	expect(TimedOut, object("a", "9"))
	tr.Retain("w", object("a", "10"))
	expect(TimedOut, object("a", "9"))
	expect(Fresh, object("a", "100"))

	tr.RecordWrite("w", object("deleted", "13"))
	tr.Retain("w")
	expect(Fresh)
}
