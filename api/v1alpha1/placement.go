package v1alpha1

import (
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
)

// Strategy is a method of dividing replicas among clusters.
//
// +kubebuilder:validation:Enum=Weighted;Capacity;Packed;Duplicated
type Strategy string

const (
	// StrategyWeighted divides the replicas in proportion to the clusters' weights.
	StrategyWeighted Strategy = "Weighted"
	// StrategyCapacity divides the replicas in proportion to how many of the workload's pods fit on each
	// cluster.
	StrategyCapacity Strategy = "Capacity"
	// StrategyPacked fills clusters in the order of the preferences.
	StrategyPacked Strategy = "Packed"
	// StrategyDuplicated runs the full number of replicas on every selected cluster.
	StrategyDuplicated Strategy = "Duplicated"
)

// RebalanceMode says when running replicas move between clusters to match the
// strategy.
//
// +kubebuilder:validation:Enum=Automatic;Manual
type RebalanceMode string

const (
	// RebalanceAutomatic moves replicas when the clusters or the placement change. It applies to
	// strategies Weighted and Duplicated.
	RebalanceAutomatic RebalanceMode = "Automatic"
	// RebalanceManual rebalances only when a user asks for it.
	RebalanceManual RebalanceMode = "Manual"
)

// Placement chooses a workload's clusters and divides its replicas among them.
//
// +kubebuilder:validation:XValidation:rule="self.strategy != 'Duplicated' || !has(self.preferences) || self.preferences.all(p, p.weight == 1 && !has(p.minReplicas))",fieldPath=".preferences",message="weights and minReplicas have no effect under strategy Duplicated"
type Placement struct {
	ClusterMatch `json:",inline"`

	// OCMPlacement is the name of an Open Cluster Management Placement in the
	// workload's namespace. If set, only clusters in that Placement's decisions
	// can be selected. The hub must run with --ocm.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	OCMPlacement string `json:"ocmPlacement,omitempty"`

	// Tolerations allow the workload to use clusters that have matching taints in
	// their RemoteCluster's spec.taints.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:XValidation:rule="has(self.key) || self.operator == 'Exists'",message="a toleration without a key needs operator Exists"
	// +kubebuilder:validation:items:XValidation:rule="self.operator == 'Equal' || self.operator == 'Exists' && (!has(self.value) || size(self.value) == 0)",message="operator must be Equal, or Exists with no value"
	Tolerations []clusterv1beta1.Toleration `json:"tolerations,omitempty"`

	// Strategy is how the replicas are divided among the selected clusters.
	// Weighted divides them in proportion to weight, and ignores free capacity:
	// weights 2, 1 and 1 divide 8 replicas as 4, 2 and 2. Capacity divides them in
	// proportion to how many of the workload's pods fit on each cluster. Packed
	// fills one cluster after another, in the order of preferences. Duplicated
	// runs the full number on every cluster, with no spill or failover. Defaults
	// to Weighted.
	// +optional
	// +kubebuilder:default=Weighted
	Strategy Strategy `json:"strategy,omitempty"`

	// RequireMatchingNodes leaves out the clusters that have no node for the pods'
	// node selector and required node affinity, and moves replicas off them. Only
	// the node labels that a cluster reports count (see a RemoteCluster's
	// spec.nodeLabelKeys), and an autoscaled cluster is never left out. A cluster
	// whose matching nodes are all cordoned or not ready keeps its replicas and
	// gets no more. Strategies Capacity and Packed add no replicas to such
	// clusters even without this field. Defaults to false.
	// +optional
	RequireMatchingNodes bool `json:"requireMatchingNodes,omitempty"`

	// Preferences set the weight and the minimum and maximum replicas of clusters.
	// For example, {clusterNames: [eu-1], weight: 2} gives eu-1 twice as many
	// replicas as each other cluster. A cluster uses the first preference that
	// matches it. A cluster that matches none has weight 1, and no minimum or
	// maximum.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Preferences []Preference `json:"preferences,omitempty"`

	// MaxClusters is the maximum number of clusters to use. Clusters that already
	// run the workload are preferred. Defaults to no limit.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100000
	MaxClusters *int32 `json:"maxClusters,omitempty"`

	// SpreadBy is the key of a RemoteCluster label to spread the replicas over.
	// For example, with "region" and two regions, each region gets 6 of 12
	// replicas. The strategy then divides the replicas within each region.
	// Clusters without the label are used last.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]$`
	SpreadBy string `json:"spreadBy,omitempty"`

	// Rebalance says whether running replicas move when the ideal division
	// changes, for example because a cluster joins or a weight is edited. With
	// Automatic, they move. With Manual, they stay until you run "kubectl flotilla
	// rebalance", unless their cluster may no longer run them. Strategies Capacity
	// and Packed always behave as Manual. Defaults to Automatic.
	// +optional
	// +kubebuilder:default=Automatic
	Rebalance RebalanceMode `json:"rebalance,omitempty"`

	// MaxUnavailable is the maximum number of desired replicas that may be
	// unavailable, across all clusters, while replicas move between clusters. It
	// is a number (such as 2) or a percentage (such as 10%), which is rounded
	// down. With 0, a ready replica stops only after its replacement is ready.
	// Defaults to 0.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 100000 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a number from 0 to 100000, or a percentage from 0% to 100%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// Failover starts replacements on other clusters for the replicas of a silent
	// cluster, which is one that has stopped sending heartbeats. It is enabled by
	// default.
	// +optional
	// +kubebuilder:default={}
	Failover *Failover `json:"failover,omitempty"`

	// Spill moves replicas to other clusters when their cluster cannot schedule
	// them, or when a ResourceQuota there rejects them. It is enabled by default.
	// +optional
	// +kubebuilder:default={}
	Spill *Spill `json:"spill,omitempty"`
}

// Preference adjusts how many replicas the matching clusters get.
//
// +kubebuilder:validation:XValidation:rule="!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas",fieldPath=".minReplicas",message="must not exceed maxReplicas"
type Preference struct {
	ClusterMatch `json:",inline"`

	// Weight is the relative weight of each matching cluster under strategy
	// Weighted. A cluster of weight 2 gets twice as many replicas as a cluster of
	// weight 1. Under any strategy, a cluster of weight 0 gets only its
	// minReplicas. Defaults to 1.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	Weight *int32 `json:"weight,omitempty"`

	// MinReplicas is the number of replicas that each matching cluster gets before
	// the rest are divided. A cluster may get fewer if the workload has too few
	// replicas for every minimum. Defaults to 0.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	MinReplicas int32 `json:"minReplicas,omitempty"`

	// MaxReplicas is the maximum number of replicas that each matching cluster
	// gets. Defaults to no limit.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	MaxReplicas *int32 `json:"maxReplicas,omitempty"`
}

// Failover configures when the replicas of a silent cluster are replaced on
// other clusters. The pods on the silent cluster are left running.
type Failover struct {
	// Enabled turns failover on or off. Defaults to true.
	// +optional
	// +kubebuilder:default=true
	Enabled *bool `json:"enabled,omitempty"`

	// AfterSeconds is how long a cluster must be silent before its replicas are
	// replaced. A cluster becomes silent when it misses four heartbeats. Defaults
	// to 120.
	// +optional
	// +kubebuilder:default=120
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=604800
	AfterSeconds *int32 `json:"afterSeconds,omitempty"`
}

// Spill configures when replicas that a cluster does not create or schedule
// move to other clusters.
type Spill struct {
	// Enabled turns spill on or off. Defaults to true.
	// +optional
	// +kubebuilder:default=true
	Enabled *bool `json:"enabled,omitempty"`

	// AfterSeconds is how long replicas must be reported as not created or not
	// scheduled before they move. Allow enough time for a cluster autoscaler to
	// add nodes. Defaults to 180.
	// +optional
	// +kubebuilder:default=180
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=604800
	AfterSeconds *int32 `json:"afterSeconds,omitempty"`
}
