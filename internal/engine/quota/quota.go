// Package quota computes what shares cost against a namespace's FleetQuotas, and keeps the ledger of those shares.
package quota

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
	"github.com/flotilla-fleet/flotilla/internal/protocol/selectors"
)

// Limit is one entry of a FleetQuota's spec.hard.
type Limit struct {
	Quota string
	// Key is the entry's key, such as requests.cpu.
	Key corev1.ResourceName
	// Hard is in the unit of capacity.Amounts.
	Hard int64

	resource corev1.ResourceName
	format   resource.Format
	clusters labels.Selector
}

// Limits are all the limits of one namespace, in a fixed order.
type Limits []Limit

// LimitsOf reads a namespace's FleetQuotas.
func LimitsOf(quotas []v1alpha1.FleetQuota) (limits Limits) {
	for i := range quotas {
		q := &quotas[i]
		clusters, _ := SelectorOf(q)
		for _, key := range slices.Sorted(maps.Keys(q.Spec.Hard)) {
			hard, name := q.Spec.Hard[key], corev1.ResourceName(strings.TrimPrefix(string(key), corev1.DefaultResourceRequestsPrefix))
			limits = append(limits, Limit{
				Quota: q.Name, Key: key, Hard: capacity.AmountsOf(corev1.ResourceList{name: hard})[name],
				resource: name, format: hard.Format, clusters: clusters,
			})
		}
	}
	slices.SortStableFunc(limits, func(a, b Limit) int { return cmp.Compare(a.Quota, b.Quota) })
	return limits
}

// SelectorOf returns the clusters that a quota covers. With an error, that is every cluster: a typo must not lift a quota.
func SelectorOf(q *v1alpha1.FleetQuota) (labels.Selector, error) {
	if q.Spec.ClusterSelector == nil {
		return labels.Everything(), nil
	}
	selector, err := selectors.Selector(q.Spec.ClusterSelector, field.NewPath("spec", "clusterSelector"))
	if err != nil {
		return labels.Everything(), err
	}
	return selector, nil
}

// Quantity returns an amount of the limit's resource, in the notation of spec.hard.
func (l *Limit) Quantity(amount int64) *resource.Quantity {
	if l.resource == corev1.ResourceCPU {
		return resource.NewMilliQuantity(amount, resource.DecimalSI)
	}
	return resource.NewQuantity(amount, l.format)
}

// String formats the limit for messages, as in "FleetQuota team (pods: 9)".
func (l *Limit) String() string {
	return fmt.Sprintf("FleetQuota %s (%s: %s)", l.Quota, l.Key, l.Quantity(l.Hard))
}

// Cost is what a rendered revision requests on a cluster where it has a share.
type Cost struct {
	// PerReplica is for the pods that the share counts. PerCluster and PerNode are for a ManifestWorkload's other pods.
	PerReplica, PerCluster, PerNode capacity.Amounts
}

// Max returns, for each resource, the higher of two costs.
func (c Cost) Max(o Cost) Cost {
	higher := func(a, b capacity.Amounts) capacity.Amounts {
		amounts := capacity.Amounts{}
		maps.Copy(amounts, a)
		for name, n := range b {
			amounts[name] = max(amounts[name], n)
		}
		return amounts
	}
	return Cost{higher(c.PerReplica, o.PerReplica), higher(c.PerCluster, o.PerCluster), higher(c.PerNode, o.PerNode)}
}

func (c Cost) equal(o Cost) bool {
	return maps.Equal(c.PerReplica, o.PerReplica) && maps.Equal(c.PerCluster, o.PerCluster) && maps.Equal(c.PerNode, o.PerNode)
}

// Charge has an amount for each of the Limits. A sum stops at the largest int64.
type Charge []int64

// Add adds n times o.
func (c Charge) Add(o Charge, n int64) {
	for i := range c {
		c[i] = AddTimes(c[i], o[i], n)
	}
}

// Max returns the higher amount for each limit.
func (c Charge) Max(o Charge) Charge {
	higher := slices.Clone(c)
	for i := range higher {
		higher[i] = max(c[i], o[i])
	}
	return higher
}

// AddTimes returns total + amount*n, or the largest int64 if that is less. No argument may be negative.
func AddTimes(total, amount, n int64) int64 {
	if n > 0 && amount > (math.MaxInt64-total)/n {
		return math.MaxInt64
	}
	return total + amount*n
}

// Price is a Cost on one cluster, against Limits.
type Price struct{ PerReplica, Fixed Charge }

// Price is zero for the limits that don't cover the cluster.
func (l Limits) Price(cost Cost, cluster *v1alpha1.RemoteCluster) Price {
	price := Price{make(Charge, len(l)), make(Charge, len(l))}
	for i := range l {
		if name := l[i].resource; l[i].clusters.Matches(labels.Set(cluster.Labels)) {
			price.PerReplica[i], price.Fixed[i] = cost.PerReplica[name], AddTimes(cost.PerCluster[name], cost.PerNode[name], int64(max(0, cluster.Status.Nodes)))
		}
	}
	return price
}

// Max returns the higher of two prices, for each limit.
func (p Price) Max(o Price) Price { return Price{p.PerReplica.Max(o.PerReplica), p.Fixed.Max(o.Fixed)} }

// Exceeds reports whether p is higher than o for some limit.
func (p Price) Exceeds(o Price) bool {
	both := p.Max(o)
	return !slices.Equal(both.PerReplica, o.PerReplica) || !slices.Equal(both.Fixed, o.Fixed)
}

// Bill adds up one workload's shares.
type Bill struct {
	// Held is for the replicas that make up the workload's count. Surplus is for those that only wait for their replacements.
	Held, Surplus Charge
}

// NewBill returns an empty Bill.
func (l Limits) NewBill() Bill { return Bill{make(Charge, len(l)), make(Charge, len(l))} }

// Add adds the share of one cluster.
func (b Bill) Add(price Price, held, surplus int64) {
	b.Held.Add(price.PerReplica, held)
	b.Surplus.Add(price.PerReplica, surplus)
	if held > 0 {
		b.Held.Add(price.Fixed, 1)
	} else if surplus > 0 {
		b.Surplus.Add(price.Fixed, 1)
	}
}

// Total is what the workload is charged. Surplus is free as long as it costs no more than the held replicas. Otherwise
// a move to tiny pods that never turn ready would keep large pods running at no charge.
func (b Bill) Total() Charge { return b.Held.Max(b.Surplus) }
