package preview

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

// longAgo is longer than any failover delay.
const longAgo = 365 * 24 * time.Hour

// silenceLostClusters marks the clusters of Without as Silent from now.
func (p *preview) silenceLostClusters() error {
	for _, name := range p.Without {
		rc := p.fleet[name]
		if rc == nil {
			return view.NoSuchCluster(name)
		}
		if plan.ClusterOf(rc).Live {
			meta.SetStatusCondition(&rc.Status.Conditions, metav1.Condition{
				Type: v1alpha1.ConditionReady, Status: metav1.ConditionUnknown, Reason: v1alpha1.ReasonSilent, LastTransitionTime: metav1.NewTime(p.now),
			})
		}
	}
	return nil
}

// failoverClock implements engine.FailoverClock, as if the failover delay of the lost clusters had passed.
type failoverClock struct{ lost []string }

// Observe decides on the brake as the hub would, and then backdates the silence of the lost clusters.
// Advancing the time instead would also end the deadlines and soaks of rollouts.
func (c failoverClock) Observe(clusters []plan.Cluster, now time.Time) plan.Silence {
	silence := plan.Silence{}.Observe(clusters, now)
	for i := range clusters {
		if slices.Contains(c.lost, clusters[i].Name) {
			clusters[i].Since = now.Add(-longAgo)
		}
	}
	return silence
}
