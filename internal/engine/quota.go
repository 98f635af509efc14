package engine

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/quota"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
)

// orphanGrace is how long a deleted workload is charged for pods that it left running. By then their clusters report them as orphans.
const orphanGrace = time.Minute

// QuotaReader reads what a namespace's quotas depend on.
type QuotaReader interface {
	// Quotas returns a namespace's FleetQuotas.
	Quotas(ctx context.Context, namespace string) ([]v1alpha1.FleetQuota, error)
	// Workloads returns a namespace's workloads. It is called only once for a namespace that has a quota.
	Workloads(ctx context.Context, namespace string) ([]StoredWorkload, error)
}

// StoredWorkload is what the hub has written for a workload.
type StoredWorkload struct {
	Ref     v1alpha1.WorkloadReference
	History History
	// Bundles is keyed by cluster name.
	Bundles map[string]*v1alpha1.Bundle
}

// QuotaUsage is what a namespace is charged.
type QuotaUsage struct {
	Quotas []v1alpha1.FleetQuota
	Limits quota.Limits
	Used   quota.Charge
	// Waiting lists, by the name of a quota, the workloads that it holds back.
	Waiting map[string][]v1alpha1.WorkloadReference
}

// QuotaUsage adds up a namespace's charges. If the namespace has no quota, it forgets them.
func (e *Engine) QuotaUsage(ctx context.Context, reader QuotaReader, fleet *Fleet, namespace string) (usage QuotaUsage, err error) {
	account := e.ledger.Open(namespace)
	defer account.Close()
	// Read the quotas with the Account open, so that no plan under a newer quota is forgotten.
	if usage.Quotas, err = reader.Quotas(ctx, namespace); err != nil {
		return usage, err
	}
	if len(usage.Quotas) == 0 {
		account.Entries = nil
		return usage, nil
	}
	if err := e.load(ctx, account, reader, fleet, namespace); err != nil {
		return usage, err
	}
	usage.Limits, usage.Waiting = quota.LimitsOf(usage.Quotas), map[string][]v1alpha1.WorkloadReference{}
	usage.Used = used(usage.Limits, account.Entries, fleet, namespace)
	for ref, entry := range account.Entries {
		for _, name := range entry.WaitsFor {
			usage.Waiting[name] = append(usage.Waiting[name], ref)
		}
	}
	return usage, nil
}

// load fills an Account from the Bundles, unless that has been done. From then on, each plan keeps its own entry current.
func (e *Engine) load(ctx context.Context, account *quota.Account, reader QuotaReader, fleet *Fleet, namespace string) error {
	if account.Entries != nil {
		return nil
	}
	workloads, err := reader.Workloads(ctx, namespace)
	if err != nil {
		return err
	}
	account.Entries = quota.Entries{}
	for _, w := range workloads {
		observed := map[string]plan.ObservedShare{}
		for cluster, b := range w.Bundles {
			if fleet.RemoteClusters[cluster] != nil {
				observed[cluster] = plan.ObservedShareOf(b)
			}
		}
		s := &Snapshot{Request: Request{Fleet: fleet, Bundles: w.Bundles}, History: w.History, state: w.History.State(), engine: e}
		account.Entries[w.Ref] = quota.Entry{Written: newCosts(s, true).shares(assignmentsOf(observed), s.state)}
	}
	return nil
}

// used adds up the entries, and the orphans that no entry covers.
func used(limits quota.Limits, entries quota.Entries, fleet *Fleet, namespace string) quota.Charge {
	total := make(quota.Charge, len(limits))
	for _, entry := range entries {
		total.Add(limits.Charge(entry.Written, fleet.RemoteClusters).Max(limits.Charge(entry.Planned, fleet.RemoteClusters)), 1)
	}
	for _, m := range fleet.members {
		i := slices.IndexFunc(m.Status.OrphanRequests, func(r v1alpha1.NamespaceRequests) bool { return r.Namespace == namespace })
		if i < 0 {
			continue
		}
		// A report lags behind a workload that has taken its pods over again.
		uncovered := int(m.Status.OrphanCount) > len(m.Status.Orphans) || slices.ContainsFunc(m.Status.Orphans, func(ref v1alpha1.WorkloadReference) bool {
			return ref.Namespace == namespace && !entries[ref].Covers(m.Name)
		})
		if uncovered {
			total.Add(limits.Price(quota.Cost{PerCluster: capacity.Decode(m.Status.OrphanRequests[i].Requests)}, m.RemoteCluster).Fixed, 1)
		}
	}
	return total
}

// quotaTransaction is one plan's exclusive right to count on its namespace's quotas.
type quotaTransaction struct {
	snapshot *Snapshot
	account  *quota.Account
	costs    *costs
	entry    quota.Entry
}

// beginQuota sets in.Quota. It returns nil if the namespace has no quota. Otherwise the caller must call end.
func (s *Snapshot) beginQuota(ctx context.Context, in *plan.Input) (*quotaTransaction, error) {
	if len(s.limits) == 0 {
		return nil, nil
	}
	ref := s.Current.Workload
	t := &quotaTransaction{snapshot: s, costs: newCosts(s, true), account: s.engine.ledger.Open(ref.Namespace)}
	if err := s.engine.load(ctx, t.account, s.reader, s.Fleet, ref.Namespace); err != nil {
		t.account.Close()
		return nil, err
	}
	written, known := assignmentsOf(in.Observed), newCosts(s, false)
	t.entry = quota.Entry{Written: t.costs.shares(written, in.State)}
	entries := maps.Clone(t.account.Entries)
	entries[ref] = t.entry
	all, own := used(s.limits, entries, s.Fleet, ref.Namespace), s.limits.Charge(t.entry.Written, s.Fleet.RemoteClusters)
	allowance := s.limits.Charge(known.shares(written, in.State), s.Fleet.RemoteClusters)
	for i := range allowance {
		// A sum that has overflowed says nothing about the other workloads.
		if all[i] < math.MaxInt64 {
			allowance[i] = max(allowance[i], s.limits[i].Hard-(all[i]-own[i]))
		}
	}
	in.Quota = &plan.Quota{Limits: s.limits, Allowance: allowance, Price: t.costs.price, KnownPrice: known.price}
	return t, nil
}

// end records a plan, which is zero if planning has failed.
func (t *quotaTransaction) end(result *plan.Result) {
	if t == nil {
		return
	}
	planned := make(map[string]plan.Assignment, len(result.Shares))
	for cluster, share := range result.Shares {
		planned[cluster] = share.Assignment
	}
	t.entry.Planned, t.entry.WaitsFor = t.costs.shares(planned, result.State), result.WaitsForQuotas
	t.snapshot.engine.closeWith(t.account, t.snapshot.Current.Workload, t.entry)
}

// closeWith sets a workload's entry, and closes the Account.
func (e *Engine) closeWith(account *quota.Account, ref v1alpha1.WorkloadReference, entry quota.Entry) {
	changed := !account.Entries[ref].Equal(entry)
	if account.Entries[ref] = entry; entry.Equal(quota.Entry{}) {
		delete(account.Entries, ref)
	}
	account.Close()
	if changed && e.OnQuotaChange != nil {
		e.OnQuotaChange(ref.Namespace)
	}
}

// Retire frees the quota of a workload that is deleted, as its Bundles, by cluster, turn into removals. A share whose Bundle
// is gone without one may still run. Retire then returns how long to wait before calling it again.
func (e *Engine) Retire(ref v1alpha1.WorkloadReference, bundles map[string]*v1alpha1.Bundle, now time.Time) (wait time.Duration) {
	account := e.ledger.Open(ref.Namespace)
	entry, charged := account.Entries[ref]
	if !charged {
		account.Close()
		return 0
	}
	if entry.RetiredAt.IsZero() {
		entry.RetiredAt = now
	}
	left := entry.RetiredAt.Add(orphanGrace).Sub(now)
	freed := func(s quota.Share) bool {
		if b := bundles[s.Cluster]; b != nil {
			return b.Spec.Remove
		}
		wait = max(0, left)
		return left <= 0
	}
	entry.Written, entry.Planned, entry.WaitsFor = slices.DeleteFunc(slices.Clone(entry.Written), freed), slices.DeleteFunc(slices.Clone(entry.Planned), freed), nil
	e.closeWith(account, ref, entry)
	return wait
}

// assumeQuota charges a workload for its last plan alone, as if that had been written.
func (s *Snapshot) assumeQuota() {
	if ref := s.Current.Workload; len(s.limits) > 0 {
		account := s.engine.ledger.Open(ref.Namespace)
		entry := account.Entries[ref]
		entry.Written = entry.Planned
		s.engine.closeWith(account, ref, entry)
	}
}

func assignmentsOf(observed map[string]plan.ObservedShare) map[string]plan.Assignment {
	assignments := make(map[string]plan.Assignment, len(observed))
	for cluster := range observed {
		assignments[cluster] = observed[cluster].Assignment
	}
	return assignments
}
