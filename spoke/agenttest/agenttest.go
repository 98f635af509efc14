// Package agenttest lets Flotilla's simulator call the agent's pure decisions, which are internal to the spoke.
// It is for tests in this module, and is no part of Flotilla's API.
package agenttest

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/outcome"
)

// Objects are what a spoke has of one workload. Deployment and StatefulSet have no UID and no generation.
type Objects struct {
	Pods        []corev1.Pod
	Deployment  *appsv1.Deployment
	StatefulSet *appsv1.StatefulSet
	// Warnings are the events about the StatefulSet.
	Warnings []corev1.Event
}

// Reporter computes the status of one Bundle.
type Reporter struct {
	version                 protocol.BundleVersion
	firstSeen, waitingSince time.Time
}

// Status returns what an agent that has applied a spec without error reports on b, and how soon that may change with time alone.
func (r *Reporter) Status(b *v1alpha1.Bundle, applied *v1alpha1.AppliedBundle, objects Objects, now time.Time) (v1alpha1.BundleStatus, time.Duration) {
	if version := protocol.VersionOf(applied); version != r.version {
		r.version, r.firstSeen = version, now
	}
	state, timers := health.State(health.Input{
		Spec: &applied.Spec.BundleSpec, Outcome: outcome.Outcome{Done: !applied.Spec.Remove || len(objects.Pods) == 0},
		Pods: objects.Pods, Deployment: objects.Deployment, StatefulSet: objects.StatefulSet,
		Warnings: map[types.UID][]corev1.Event{"": objects.Warnings}, FirstSeen: r.firstSeen, WaitingSince: r.waitingSince, Now: now,
	})
	r.waitingSince = timers.WaitingSince
	if protocol.Compare(b, applied) == protocol.Diverged {
		state.Held = protocol.DescribeApplied(applied)
	}
	return protocol.Acknowledge(b, state), timers.RequeueAfter
}
