package expectations

import (
	"errors"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestAStaleCacheExplainsAFailureOnlyForAWhile(t *testing.T) {
	exists := apierrors.NewAlreadyExists(schema.GroupResource{Resource: "things"}, "a")
	results := map[rune]error{'x': exists, 's': ErrCacheStale, 'j': errors.Join(errors.New("other"), ErrCacheStale), '.': nil}
	for name, c := range map[string]struct {
		interval time.Duration
		// want has a ! for each try whose error is returned.
		tries, want string
	}{
		"a lasting error":           {CacheSyncTimeout, "xxxxx", "   !!"},
		"alternating errors":        {CacheSyncTimeout, "xsxs", "   !"},
		"an error behind another":   {CacheSyncTimeout, "jjjj", "   !"},
		"a burst of conflicts":      {time.Second, "xxxxxxxx", "        "},
		"few tries in a long queue": {time.Hour, "xxx", "   "},
		"a success starts again":    {CacheSyncTimeout, "xxxx.xxx", "   !    "},
	} {
		clk := clocktesting.NewFakeClock(time.Now())
		retries := NewRetries[string](clk)
		var got strings.Builder
		for _, try := range c.tries {
			res, err := retries.RequeueIfCacheStale("key", reconcile.Result{}, results[try])
			switch {
			case err != nil && !IsCacheStale(err) && strings.Contains(err.Error(), results[try].Error()):
				got.WriteRune('!')
			case err == nil && (res.RequeueAfter > 0) == (results[try] != nil):
				got.WriteRune(' ')
			}
			clk.Step(c.interval)
		}
		if got.String() != c.want {
			t.Errorf("%s: got %q, want %q", name, got.String(), c.want)
		}
	}
}
