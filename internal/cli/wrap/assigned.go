package wrap

import (
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
)

// assignedAnnotations are written by controllers, and apply to one cluster only.
var assignedAnnotations = []string{
	"deployment.kubernetes.io/revision",
	"deprecated.daemonset.template.generation",
	"batch.kubernetes.io/job-tracking",
	"pv.kubernetes.io/bind-completed",
	"pv.kubernetes.io/bound-by-controller",
	"volume.beta.kubernetes.io/storage-provisioner",
	"volume.kubernetes.io/storage-provisioner",
	"volume.kubernetes.io/storage-resizer",
	"volume.kubernetes.io/selected-node",
	"cloud.google.com/neg-status",
}

// jobLabels are the labels that the API server generates for a Job and its pods.
var jobLabels = []string{batchv1.ControllerUidLabel, batchv1.JobNameLabel, "controller-uid", "job-name"}

// dropAssignedFields removes the fields that a cluster assigned from exported objects. It keeps defaults, and
// every pod template except a Job's, so that adopting the objects restarts nothing.
func (w *wrapper) dropAssignedFields() error {
	for _, d := range w.documents {
		object := d.Object.Object
		if !d.Exported() {
			// "kubectl create --dry-run" and code generators print these.
			delete(object, "status")
			unstructured.RemoveNestedField(object, "metadata", "creationTimestamp")
			removeKeys(object, annotationsPath, []string{corev1.LastAppliedConfigAnnotation})
			continue
		}
		spec, _ := object["spec"].(map[string]any)
		switch kindOf(d) {
		case "service":
			w.dropNodePorts(d)
			dropAddresses(spec)
		case "persistentvolumeclaim":
			delete(spec, "volumeName")
		case "persistentvolume":
			removeKeys(spec, []string{"claimRef"}, []string{"uid", "resourceVersion"})
		case "pod":
			delete(spec, "nodeName")
		case "job.batch":
			if manual, _, _ := unstructured.NestedBool(spec, "manualSelector"); !manual {
				delete(spec, "selector")
				removeKeys(spec, []string{"template", "metadata", "labels"}, jobLabels)
				removeKeys(object, []string{"metadata", "labels"}, jobLabels)
			}
		case "clusterrole.rbac.authorization.k8s.io":
			if object["aggregationRule"] != nil {
				delete(object, "rules")
			}
		}
		removeKeys(object, annotationsPath, assignedAnnotations)
		d.Clean()
	}
	return nil
}

func dropAddresses(service map[string]any) {
	if stringAt(service, "clusterIP") != corev1.ClusterIPNone {
		delete(service, "clusterIP")
	}
	delete(service, "clusterIPs")
	// A single family is the source cluster's default. Another cluster may have only the other family.
	if stringAt(service, "ipFamilyPolicy") != string(corev1.IPFamilyPolicyRequireDualStack) {
		delete(service, "ipFamilies")
	}
}

// dropNodePorts keeps only the node ports that someone is known to have chosen.
func (w *wrapper) dropNodePorts(d *manifest.Document) {
	var lastApplied map[string]any
	recorded := json.Unmarshal([]byte(stringAt(d.Object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)), &lastApplied) == nil
	managers := mapsAt(d.Object.Object, "metadata", "managedFields")
	// The API server assigns a port after it has recorded the managers, so no manager owns such a port.
	owned := func(path ...string) bool {
		return slices.ContainsFunc(managers, func(manager map[string]any) bool {
			_, found, _ := unstructured.NestedFieldNoCopy(manager, append([]string{"fieldsV1", "f:spec"}, path...)...)
			return found
		})
	}

	var dropped []string
	for _, port := range mapsAt(d.Object.Object, "spec", "ports") {
		number, has := port["nodePort"].(int64)
		applied := slices.ContainsFunc(mapsAt(lastApplied, "spec", "ports"), func(p map[string]any) bool { return p["nodePort"] == number })
		if has && !applied && !owned("f:ports", fmt.Sprintf(`k:{"port":%v,"protocol":%q}`, port["port"], stringAt(port, "protocol")), "f:nodePort") {
			delete(port, "nodePort")
			dropped = append(dropped, fmt.Sprint(number))
		}
	}
	if _, applied, _ := unstructured.NestedFieldNoCopy(lastApplied, "spec", "healthCheckNodePort"); !applied && !owned("f:healthCheckNodePort") {
		unstructured.RemoveNestedField(d.Object.Object, "spec", "healthCheckNodePort")
	}
	if len(dropped) > 0 && !recorded && len(managers) == 0 {
		w.notef("Left out the nodePort %s of %s, so each cluster assigns its own. To keep any that you chose, export with --show-managed-fields.",
			strings.Join(dropped, ", "), keyOf(d))
	}
}
