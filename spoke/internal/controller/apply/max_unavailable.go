package apply

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// smallShare is the largest share at which a Deployment's default maxUnavailable of 25% rounds down to 0.
const smallShare = 3

// crowdedSuffix ends the hash of a Deployment for as long as allowOneUnavailable changes it.
const crowdedSuffix = "-crowded"

// allowOneUnavailable lets a small Deployment stop one old pod first, if there is no room for a new pod. Otherwise
// no update could finish on a full cluster. It returns how long it is still waiting for room, or 0.
func allowOneUnavailable(objects []*object, pods []corev1.Pod, spec *v1alpha1.BundleSpec, now time.Time) time.Duration {
	i := slices.IndexFunc(objects, func(o *object) bool { return o.isScaleTarget && o.groupKind() == kindDeployment })
	if i < 0 || spec.Replicas > smallShare || protocol.FixesMaxUnavailable(spec.UpdateStrategy) {
		return 0
	}
	o := objects[i]
	switch {
	case overQuota(o.live):
		// A new node wouldn't help.
	case !spec.Autoscaled && o.live != nil && o.live.GetAnnotations()[hashAnnotation] == o.hash+crowdedSuffix:
		// This update has waited once, and needn't wait again for each pod.
	default:
		isNew := func(pod *corev1.Pod) bool { return inspect.TemplateHash(pod) == spec.Observe.TemplateHash }
		if may, wait := mayMakeRoom(spec, unschedulableSince(pods, isNew, lackOfCapacity), now); !may {
			return wait
		}
	}
	// The spec is a map, since the share was set in it.
	_ = unstructured.SetNestedField(o.want.Object, int64(1), "spec", "strategy", "rollingUpdate", "maxUnavailable")
	o.hash += crowdedSuffix
	o.want.SetAnnotations(mergeMaps(o.want.GetAnnotations(), map[string]string{hashAnnotation: o.hash}))
	return 0
}

func overQuota(obj client.Object) bool {
	d, ok := obj.(*appsv1.Deployment)
	return ok && slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue && strings.Contains(c.Message, "exceeded quota")
	})
}
