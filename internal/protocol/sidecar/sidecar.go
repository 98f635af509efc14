// Package sidecar is what an exec node's rendered pod, its sidecar and the agent agree on. A pod may run the
// sidecar of another release than the hub's, so none of it may change.
package sidecar

import "time"

const (
	// Container names the sidecar in the pod.
	Container = "yt-sidecar"
	// Program is the sidecar's path in Flotilla's image.
	Program = "/flotilla-yt-sidecar"
	// Dir is an emptyDir that the sidecar shares with the node. They talk only through its files, so
	// the sidecar listens on no port.
	Dir = "/yt_sidecar"
)

// The files in Dir. An empty file counts as absent.
const (
	// NodeFile has the node's address and a newline. It is written just before each start of the node's process.
	NodeFile = "node"
	// StopFile is written by a preStop hook, which then waits for ReleaseFile.
	StopFile = "stop"
	// ReleaseFile is written by the sidecar. It has the line Drained, or else why the drain failed.
	ReleaseFile = "release"
	// Drained means that the node runs no job.
	Drained = "drained"
)

// The output of a failed readiness probe starts with one of these, and goes on with the cause.
const (
	NotRegistered = "NotRegistered: "
	DrainFailed   = "DrainFailed: "
)

// DrainTime is the part of a grace period that a drain may take. The rest is for removing the node's record.
func DrainTime(grace time.Duration) time.Duration { return grace - min(time.Minute, grace/4) }
