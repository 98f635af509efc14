package v1alpha1

// Strategy is a way to divide replicas among clusters.
//
// +kubebuilder:validation:Enum=Weighted;Duplicated
type Strategy string

const (
	// StrategyWeighted divides the count in proportion to the clusters' weights.
	StrategyWeighted Strategy = "Weighted"
	// StrategyDuplicated runs the whole count on every selected cluster.
	StrategyDuplicated Strategy = "Duplicated"
)

// Placement chooses a workload's clusters and divides its replicas among them.
//
// +kubebuilder:validation:XValidation:rule="self.strategy != 'Duplicated' || !has(self.preferences) || self.preferences.all(p, p.weight == 1)",fieldPath=".preferences",message="weights have no effect under strategy Duplicated"
type Placement struct {
	ClusterMatch `json:",inline"`

	// Strategy is Weighted, which divides the count in proportion to weight, or Duplicated, which
	// runs the whole count on every selected cluster.
	// +optional
	// +kubebuilder:default=Weighted
	Strategy Strategy `json:"strategy,omitempty"`

	// Preferences set the weights. The first that matches a cluster applies; a cluster that none
	// matches has weight 1.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Preferences []Preference `json:"preferences,omitempty"`
}

// Preference tunes the shares of the clusters that it matches.
type Preference struct {
	ClusterMatch `json:",inline"`

	// Weight is each matching cluster's part of the whole. With 0 it gets none.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	Weight *int32 `json:"weight,omitempty"`
}
