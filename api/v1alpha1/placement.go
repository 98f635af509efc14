package v1alpha1

import (
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
)

// Strategy is a way to divide replicas among clusters.
//
// +kubebuilder:validation:Enum=Weighted;Capacity;Packed;Duplicated
type Strategy string

const (
	// StrategyWeighted divides the count in proportion to the clusters' weights.
	StrategyWeighted Strategy = "Weighted"
	// StrategyCapacity divides the count in proportion to how many such pods fit.
	StrategyCapacity Strategy = "Capacity"
	// StrategyPacked fills clusters in the order of the preferences.
	StrategyPacked Strategy = "Packed"
	// StrategyDuplicated runs the whole count on every selected cluster.
	StrategyDuplicated Strategy = "Duplicated"
)

// RebalanceMode says when running replicas move to even out the shares.
//
// +kubebuilder:validation:Enum=Automatic;Manual
type RebalanceMode string

const (
	// RebalanceAutomatic follows changes in the fleet, under strategies Weighted and Duplicated.
	RebalanceAutomatic RebalanceMode = "Automatic"
	// RebalanceManual waits for a request.
	RebalanceManual RebalanceMode = "Manual"
)

// Placement chooses a workload's clusters and divides its replicas among them.
//
// +kubebuilder:validation:XValidation:rule="self.strategy != 'Duplicated' || !has(self.preferences) || self.preferences.all(p, p.weight == 1 && !has(p.minReplicas))",fieldPath=".preferences",message="weights and minReplicas have no effect under strategy Duplicated"
type Placement struct {
	ClusterMatch `json:",inline"`

	// OCMPlacement narrows the selection to the decisions of that Open Cluster Management Placement,
	// in the workload's namespace. The hub must run with --ocm.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	OCMPlacement string `json:"ocmPlacement,omitempty"`

	// Tolerations let the workload use tainted clusters.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:XValidation:rule="has(self.key) || self.operator == 'Exists'",message="a toleration without a key needs operator Exists"
	// +kubebuilder:validation:items:XValidation:rule="self.operator == 'Equal' || self.operator == 'Exists' && (!has(self.value) || size(self.value) == 0)",message="operator must be Equal, or Exists with no value"
	Tolerations []clusterv1beta1.Toleration `json:"tolerations,omitempty"`

	// Strategy divides the count. Weighted: in proportion to weight, whatever is free. Capacity: in
	// proportion to how many such pods fit. Packed: fills clusters in the order of preferences.
	// Duplicated: the whole count on every selected cluster, with no spill or failover.
	// +optional
	// +kubebuilder:default=Weighted
	Strategy Strategy `json:"strategy,omitempty"`

	// Preferences set weights and bounds. The first that matches a cluster applies; a cluster that
	// none matches has weight 1 and no bounds.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Preferences []Preference `json:"preferences,omitempty"`

	// MaxClusters is the most clusters to use. Those in use are kept first.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100000
	MaxClusters *int32 `json:"maxClusters,omitempty"`

	// SpreadBy is a label of RemoteClusters. Replicas are divided evenly among its values, and then
	// by strategy. Clusters without the label are used last.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]$`
	SpreadBy string `json:"spreadBy,omitempty"`

	// Rebalance is Automatic, under which Weighted and Duplicated follow changes in the fleet, or
	// Manual, under which running replicas stay where they are allowed to until "kubectl flotilla
	// rebalance". Capacity and Packed always behave as Manual.
	// +optional
	// +kubebuilder:default=Automatic
	Rebalance RebalanceMode `json:"rebalance,omitempty"`

	// MaxUnavailable is how far below the desired count a move may take the fleet's ready pods: a
	// number, or a percentage that is rounded down.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 100000 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a number from 0 to 100000, or a percentage from 0% to 100%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// Failover replaces the share of a cluster that has fallen silent.
	// +optional
	// +kubebuilder:default={}
	Failover *Failover `json:"failover,omitempty"`

	// Spill sends elsewhere the replicas that a cluster can't schedule, or whose quota refuses them.
	// +optional
	// +kubebuilder:default={}
	Spill *Spill `json:"spill,omitempty"`
}

// Preference tunes the shares of the clusters that it matches.
//
// +kubebuilder:validation:XValidation:rule="!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas",fieldPath=".minReplicas",message="must not exceed maxReplicas"
type Preference struct {
	ClusterMatch `json:",inline"`

	// Weight is each matching cluster's part of the whole under strategy Weighted. Under any
	// strategy, a cluster of weight 0 gets only its minReplicas.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	Weight *int32 `json:"weight,omitempty"`

	// MinReplicas go to each matching cluster, while the count lasts, before the rest is divided.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	MinReplicas int32 `json:"minReplicas,omitempty"`

	// MaxReplicas is the most that each matching cluster gets.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	MaxReplicas *int32 `json:"maxReplicas,omitempty"`
}

// Failover says when a silent cluster's share is replaced. Its own pods are left running.
type Failover struct {
	// Enabled turns failover on.
	// +optional
	// +kubebuilder:default=true
	Enabled *bool `json:"enabled,omitempty"`

	// AfterSeconds is how long a cluster must have been silent.
	// +optional
	// +kubebuilder:default=120
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=604800
	AfterSeconds *int32 `json:"afterSeconds,omitempty"`
}

// Spill says when replicas that a cluster has no room for go elsewhere.
type Spill struct {
	// Enabled turns spill on.
	// +optional
	// +kubebuilder:default=true
	Enabled *bool `json:"enabled,omitempty"`

	// AfterSeconds is how long they must have waited. Leave a cluster autoscaler time to add nodes.
	// +optional
	// +kubebuilder:default=180
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=604800
	AfterSeconds *int32 `json:"afterSeconds,omitempty"`
}
