package quota

import (
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Share is a workload's part on one cluster, as a quota sees it.
type Share struct {
	Cluster       string
	Held, Surplus int64
	Cost          Cost
}

// Entry is what one workload is charged for.
type Entry struct {
	// Written is what the Bundles had when the workload was last planned, and Planned is what that plan decided.
	// Any of the plan's writes may fail, so the higher of the two is charged until the next plan.
	Written, Planned []Share
	// WaitsFor names the quotas that hold back replicas or a revision of that plan.
	WaitsFor []string
	// RetiredAt is when the workload was first seen to be deleted.
	RetiredAt time.Time
}

// Equal reports whether two entries have the same shares, and wait for the same quotas.
func (e Entry) Equal(o Entry) bool {
	same := func(a, b Share) bool {
		return a.Cluster == b.Cluster && a.Held == b.Held && a.Surplus == b.Surplus && a.Cost.equal(b.Cost)
	}
	return slices.EqualFunc(e.Written, o.Written, same) && slices.EqualFunc(e.Planned, o.Planned, same) && slices.Equal(e.WaitsFor, o.WaitsFor)
}

// Covers reports whether the entry has a share on a cluster.
func (e Entry) Covers(cluster string) bool {
	on := func(s Share) bool { return s.Cluster == cluster }
	return slices.ContainsFunc(e.Written, on) || slices.ContainsFunc(e.Planned, on)
}

// Charge bills shares on the clusters that exist.
func (l Limits) Charge(shares []Share, clusters map[string]*v1alpha1.RemoteCluster) Charge {
	bill := l.NewBill()
	for _, s := range shares {
		if rc := clusters[s.Cluster]; rc != nil {
			bill.Add(l.Price(s.Cost, rc), s.Held, s.Surplus)
		}
	}
	return bill.Total()
}

// Entries are the workloads of one namespace.
type Entries map[v1alpha1.WorkloadReference]Entry

// Ledger keeps two plans from counting on the same part of a quota. It holds only the namespaces that have a quota.
// Its entries can be read again from the Bundles, so nothing needs to survive a restart.
// The zero value is empty, and safe for concurrent use.
type Ledger struct {
	// Namespaces share a fixed number of locks, so that no lock has to be created or removed.
	stripes [64]stripe
}

type stripe struct {
	mu          sync.Mutex
	byNamespace map[string]Entries
}

// Account is the exclusive right to read and change a namespace's entries.
type Account struct {
	// Entries is nil until someone has loaded the namespace. Set it to nil to drop the namespace.
	Entries Entries

	namespace string
	stripe    *stripe
}

// Open waits until no one else has the namespace's Account. The caller must call Close.
func (l *Ledger) Open(namespace string) *Account {
	s := &l.stripes[int(crc32.ChecksumIEEE([]byte(namespace))>>16)%len(l.stripes)]
	s.mu.Lock()
	return &Account{Entries: s.byNamespace[namespace], namespace: namespace, stripe: s}
}

// Close stores the entries, and gives up the Account.
func (a *Account) Close() {
	s := a.stripe
	defer s.mu.Unlock()
	if a.Entries == nil {
		delete(s.byNamespace, a.namespace)
		return
	}
	if s.byNamespace == nil {
		s.byNamespace = map[string]Entries{}
	}
	s.byNamespace[a.namespace] = a.Entries
}
