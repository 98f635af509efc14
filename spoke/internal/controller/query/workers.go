package query

import (
	"slices"
	"sync"

	"github.com/flotilla-fleet/flotilla/spoke/internal/builder"
)

// A tenant whose kubelets hang must leave workers for the others: on each spoke, and in push mode across spokes.
const (
	workersPerTenantAndSpoke = builder.WorkersPerSpoke / 2
	workersPerTenant         = 2 * builder.WorkersPerSpoke
)

// tenantWorkers counts the running reconciles of each workload namespace, by cluster.
type tenantWorkers struct {
	mu   sync.Mutex
	busy map[string][]string
}

// acquire returns nil if the tenant has all the workers that it may have.
func (t *tenantWorkers) acquire(tenant, cluster string) (release func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	clusters := t.busy[tenant]
	others := slices.DeleteFunc(slices.Clone(clusters), func(c string) bool { return c == cluster })
	if len(clusters) == workersPerTenant || len(clusters)-len(others) == workersPerTenantAndSpoke {
		return nil
	}
	t.busy[tenant] = append(clusters, cluster)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		i := slices.Index(t.busy[tenant], cluster)
		if t.busy[tenant] = slices.Delete(t.busy[tenant], i, i+1); len(t.busy[tenant]) == 0 {
			delete(t.busy, tenant)
		}
	}
}
