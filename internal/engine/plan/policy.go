package plan

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/selectors"
)

// The API server applies these defaults too, but only inside a block that is present.
const (
	defaultFailoverSeconds = 120
	defaultSpillSeconds    = 180
	defaultDeadlineSeconds = 600
	defaultMaxConcurrent   = "25%"
)

// Policy is a workload's spec.placement and spec.rollout, validated and with defaults. Compile makes it.
type Policy struct {
	selection       selectors.Matcher
	names           []string
	tolerations     []clusterv1beta1.Toleration
	strategy        v1alpha1.Strategy
	matchers        []selectors.Matcher
	preferences     []preference
	maxClusters     int
	spreadBy        string
	manual, pinned  bool
	maxUnavailable  intstr.IntOrString
	failover, spill delay
	matchingNodes   bool

	maxConcurrent    intstr.IntOrString
	deadline         time.Duration
	rollback, paused bool
	// stages ends with a stage that matches every cluster.
	stages []stage
}

type preference struct {
	// position is the preference's index in spec.placement.preferences.
	position                         int
	weight, minReplicas, maxReplicas int64
}

type delay struct {
	enabled bool
	after   time.Duration
}

type stage struct {
	selectors.Matcher
	name            string
	soak            time.Duration
	requireApproval bool
}

// Compile validates a workload's placement and rollout. An error names the invalid field.
func Compile(spec *v1alpha1.FleetSpec) (Policy, error) {
	var p Policy
	if err := p.setPlacement(ptr.Deref(spec.Placement, v1alpha1.Placement{})); err != nil {
		return Policy{}, err
	}
	if err := p.setRollout(ptr.Deref(spec.Rollout, v1alpha1.Rollout{})); err != nil {
		return Policy{}, err
	}
	return p, nil
}

func (p *Policy) setPlacement(in v1alpha1.Placement) (err error) {
	path := field.NewPath("spec", "placement")
	if p.selection, err = selectors.Compile(in.ClusterMatch, path); err != nil {
		return err
	}
	for i, pref := range in.Preferences {
		m, err := selectors.Compile(pref.ClusterMatch, path.Child("preferences").Index(i))
		if err != nil {
			return err
		}
		p.matchers = append(p.matchers, m)
		p.preferences = append(p.preferences, preference{
			position: i, weight: int64(ptr.Deref(pref.Weight, 1)),
			minReplicas: int64(pref.MinReplicas), maxReplicas: int64(ptr.Deref(pref.MaxReplicas, unlimited)),
		})
	}
	p.names, p.tolerations, p.spreadBy = in.ClusterNames, in.Tolerations, in.SpreadBy
	p.matchingNodes = in.RequireMatchingNodes
	p.strategy = cmp.Or(in.Strategy, v1alpha1.StrategyWeighted)
	p.maxClusters = int(ptr.Deref(in.MaxClusters, unlimited))
	p.manual = in.Rebalance == v1alpha1.RebalanceManual || p.NeedsFit()

	failover, spill := ptr.Deref(in.Failover, v1alpha1.Failover{}), ptr.Deref(in.Spill, v1alpha1.Spill{})
	p.failover = delay{ptr.Deref(failover.Enabled, true) && !p.duplicated(), seconds(ptr.Deref(failover.AfterSeconds, defaultFailoverSeconds))}
	p.spill = delay{ptr.Deref(spill.Enabled, true) && !p.duplicated(), seconds(ptr.Deref(spill.AfterSeconds, defaultSpillSeconds))}

	p.maxUnavailable = ptr.Deref(in.MaxUnavailable, intstr.FromInt32(0))
	return checkIntOrPercent(p.maxUnavailable, path.Child("maxUnavailable"))
}

func (p *Policy) setRollout(in v1alpha1.Rollout) error {
	path := field.NewPath("spec", "rollout")
	for i, s := range in.Stages {
		m, err := selectors.Compile(s.ClusterMatch, path.Child("stages").Index(i))
		if err != nil {
			return err
		}
		p.stages = append(p.stages, stage{m, s.Name, seconds(s.SoakSeconds), s.RequireApproval})
	}
	p.stages = append(p.stages, stage{name: v1alpha1.LastStage})
	p.deadline = seconds(cmp.Or(in.ProgressDeadlineSeconds, defaultDeadlineSeconds))
	p.rollback, p.paused = in.OnFailure == v1alpha1.FailureRollback, in.Paused
	p.maxConcurrent = ptr.Deref(in.MaxConcurrent, intstr.FromString(defaultMaxConcurrent))
	return checkIntOrPercent(p.maxConcurrent, path.Child("maxConcurrent"))
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

func checkIntOrPercent(v intstr.IntOrString, path *field.Path) error {
	if _, err := intstr.GetScaledValueFromIntOrPercent(&v, 1, false); err != nil {
		return field.Invalid(path, v.String(), "must be a number or a percentage")
	}
	return nil
}

// scaledValue resolves a number or percentage that checkIntOrPercent has accepted.
func scaledValue(v intstr.IntOrString, of int64, roundUp bool) int64 {
	n, _ := intstr.GetScaledValueFromIntOrPercent(&v, int(of), roundUp)
	return int64(n)
}

// Duplicate puts the whole count on every selected cluster, whatever the placement's strategy.
func (p *Policy) Duplicate() {
	p.strategy = v1alpha1.StrategyDuplicated
	p.failover.enabled, p.spill.enabled = false, false
}

// Resume ignores spec.rollout.paused.
func (p *Policy) Resume() { p.paused = false }

// Selects reports whether the placement's selector and names match the cluster.
func (p *Policy) Selects(c Cluster) bool { return p.selection.Matches(c.Name, c.Labels) }

// Distinguishes reports whether a change of a cluster's labels, from a to b, could change the cluster's share.
func (p *Policy) Distinguishes(a, b Cluster) bool {
	if p.Selects(a) != p.Selects(b) {
		return true
	}
	groupA, labelledA := a.Labels[p.spreadBy]
	groupB, labelledB := b.Labels[p.spreadBy]
	return p.Selects(a) && (groupA != groupB || labelledA != labelledB || p.preferenceOf(&a) != p.preferenceOf(&b))
}

// NeedsFit reports whether the strategy depends on free capacity.
func (p *Policy) NeedsFit() bool {
	return p.strategy == v1alpha1.StrategyCapacity || p.strategy == v1alpha1.StrategyPacked
}

// RequiresMatchingNodes reports whether replicas leave a cluster that has no node for their node selector.
func (p *Policy) RequiresMatchingNodes() bool { return p.matchingNodes }

// ChecksNodeLabels reports whether the labels of a cluster's nodes can change the cluster's share.
func (p *Policy) ChecksNodeLabels() bool { return p.matchingNodes || p.NeedsFit() }

func (p *Policy) duplicated() bool { return p.strategy == v1alpha1.StrategyDuplicated }

// preferenceOf returns the first preference that matches the cluster, or the default.
func (p *Policy) preferenceOf(c *Cluster) preference {
	for i, m := range p.matchers {
		if m.Matches(c.Name, c.Labels) {
			return p.preferences[i]
		}
	}
	return preference{position: len(p.preferences), weight: 1, maxReplicas: unlimited}
}

// stageOf returns the index of the first stage that matches the cluster.
func (p *Policy) stageOf(c *Cluster) int {
	last := len(p.stages) - 1
	for i := range last {
		if p.stages[i].Matches(c.Name, c.Labels) {
			return i
		}
	}
	return last
}

func (p *Policy) stageName(i int) string {
	if len(p.stages) == 1 {
		return ""
	}
	return p.stages[i].name
}
