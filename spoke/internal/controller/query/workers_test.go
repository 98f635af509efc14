package query

import (
	"fmt"
	"testing"
)

func TestATenantLeavesWorkersForOthers(t *testing.T) {
	workers := &tenantWorkers{busy: map[string][]string{}}
	var held []func()
	for i := range 100 {
		if release := workers.acquire("greedy", fmt.Sprint("cluster-", i/10)); release != nil {
			held = append(held, release)
		}
	}
	if len(held) != workersPerTenant || workers.acquire("other", "cluster-0") == nil {
		t.Fatalf("one tenant has %d workers", len(held))
	}
	held[0]()
	if workers.acquire("greedy", "cluster-1") != nil || workers.acquire("greedy", "cluster-0") == nil {
		t.Error("the limit for one cluster doesn't hold, or a released worker isn't free")
	}
}
