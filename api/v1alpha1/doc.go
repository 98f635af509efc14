// Package v1alpha1 holds the types of API group flotilla.dev.
//
// +kubebuilder:object:generate=true
// +groupName=flotilla.dev
package v1alpha1
