// Package view holds the read models that Flotilla shows to people: workloads, clusters, rollouts,
// drains and plans. A model's JSON is what "-o json" prints, so its JSON tags are a public interface.
//
// The functions here are pure: they turn API objects into models, and know nothing of terminals.
// Package load fetches the objects, through package read. Package printing, below internal/cli,
// lays the models out for a terminal.
package view
