package cache

import (
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// scheduledJob matches the name that a CronJob gives a Job: its own name, and the minutes since 1970.
var scheduledJob = regexp.MustCompile(`^(.+)-\d{8}$`)

// podOwners returns the objects that a pod belongs to, as ObjectReference.String gives them. A
// ManifestWorkload's pods carry no label of Flotilla's, and a chart's selectors often overlap.
func podOwners(pod client.Object) []string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return []string{"Pod " + pod.GetName()}
	}
	owners := []string{owner.Kind + " " + owner.Name}
	switch owner.Kind {
	case "ReplicaSet":
		if deployment, ok := strings.CutSuffix(owner.Name, "-"+pod.GetLabels()[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
			owners = append(owners, "Deployment "+deployment)
		}
	case "Job":
		if match := scheduledJob.FindStringSubmatch(owner.Name); match != nil {
			owners = append(owners, "CronJob "+match[1])
		}
	}
	return owners
}

// inventoryPodOwners indexes an AppliedBundle by the objects in its inventory that run pods.
func inventoryPodOwners(applied *v1alpha1.AppliedBundle) []string {
	var owners []string
	for _, entry := range applied.Status.Inventory {
		if inspect.MakesPods(entry.ObjectReference) {
			owners = append(owners, entry.String())
		}
	}
	return owners
}

// PodsOf returns the pods of one object.
func (f Finder) PodsOf(namespace string, owner v1alpha1.ObjectReference) ([]corev1.Pod, error) {
	if !inspect.MakesPods(owner) {
		return nil, nil
	}
	return f.cache.podsBy(byOwner, namespace, owner.String(), nil)
}

// UndividedPods returns those of a ManifestWorkload's pods that Pods doesn't.
func (f Finder) UndividedPods(applied *v1alpha1.AppliedBundle) ([]corev1.Pod, error) {
	return f.inventoryPods(applied, false)
}

// inventoryPods returns the pods of a ManifestWorkload's present and earlier scale targets, or else those of its other objects.
func (f Finder) inventoryPods(applied *v1alpha1.AppliedBundle, divided bool) ([]corev1.Pod, error) {
	var all []corev1.Pod
	for _, entry := range applied.Status.Inventory {
		if entry.Divided == divided {
			pods, err := f.PodsOf(applied.Spec.Workload.Namespace, entry.ObjectReference)
			if err != nil {
				return nil, err
			}
			all = append(all, pods...)
		}
	}
	return all, nil
}

// BundlesContaining names the Bundles whose inventory has an object that runs
// pods. object is in the form of ObjectReference.String.
func (f Finder) BundlesContaining(namespace, object string) []string {
	return f.bundleNames(byOwner, namespace, object, nil)
}
