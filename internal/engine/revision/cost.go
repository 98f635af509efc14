package revision

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/quota"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
)

// Cost adds up the requests of every rendered pod template.
func Cost(rendered v1alpha1.Rendered) (quota.Cost, error) {
	cost := quota.Cost{PerReplica: capacity.Amounts{}, PerCluster: capacity.Amounts{}, PerNode: capacity.Amounts{}}
	templates, err := templatesOf(rendered)
	target := protocol.ScaleTarget(&rendered)
	for _, t := range templates {
		into, pods := cost.PerCluster, int64(1)
		switch {
		case target != nil && t.object == *target:
			into = cost.PerReplica
		case t.object.Kind == "DaemonSet":
			into = cost.PerNode
		default:
			pods = podsOf(t.content)
		}
		for name, amount := range capacity.Requests(&t.pod.Spec) {
			into[name] = quota.AddTimes(into[name], amount, pods)
		}
	}
	return cost, err
}

// podsOf returns how many pods an undivided object runs at once. A CronJob counts as one of its Jobs.
func podsOf(o *unstructured.Unstructured) int64 {
	path := []string{"spec", "replicas"}
	switch o.GetKind() {
	case "Pod":
		return 1
	case "PodTemplate":
		return 0
	case "Job":
		path = []string{"spec", "parallelism"}
	case "CronJob":
		path = []string{"spec", "jobTemplate", "spec", "parallelism"}
	}
	// The spoke refuses anything but a whole number, and no pod starts then.
	if pods, found, _ := unstructured.NestedNumberAsFloat64(o.Object, path...); found {
		return int64(max(0, min(pods, 1<<31)))
	}
	return 1
}
