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
		expect := func(want Verdict, view ...client.Object) {
			t.Helper()
			if got := tr.Check("w", view...); got != want {
				t.Fatalf("verdict %d, want %d", got, want)
			}
		}
		tr.Wrote("w", object("a", "10"))
		tr.Wrote("w", object("b", "11"))
		tr.Wrote("other", object("c", "12"))

		expect(Behind, object("a", "9"), object("b", "11"))
		expect(Behind)
		time.Sleep(Patience) //nolint:forbidigo // The bubble's clock is fake.
		expect(Overdue, object("a", "9"))
		tr.Retain("w", object("a", "10"))
		expect(Overdue, object("a", "9"))
		expect(Current, object("a", "100"))

		tr.Wrote("w", object("deleted", "13"))
		tr.Retain("w")
		expect(Current)
	})
}
