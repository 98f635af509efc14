package expectations

import (
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func object(uid types.UID, version string) client.Object {
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: uid, ResourceVersion: version}}
}

func TestViewMustShowEveryWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tr Tracker[string]
		expect := func(want Freshness, view ...client.Object) {
			t.Helper()
			if got := tr.Check("w", view...); got != want {
				t.Fatalf("verdict %d, want %d", got, want)
			}
		}
		tr.RecordWrite("w", object("a", "10"))
		tr.RecordWrite("w", object("b", "11"))
		tr.RecordWrite("other", object("c", "12"))

		expect(Stale, object("a", "9"), object("b", "11"))
		expect(Stale)
		time.Sleep(CacheSyncTimeout) //nolint:forbidigo // The bubble's clock is fake.
		expect(TimedOut, object("a", "9"))
		tr.Retain("w", object("a", "10"))
		expect(TimedOut, object("a", "9"))
		expect(Fresh, object("a", "100"))

		tr.RecordWrite("w", object("deleted", "13"))
		tr.Retain("w")
		expect(Fresh)
	})
}
