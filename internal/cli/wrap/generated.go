package wrap

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// builtIn are the keys of objects that a cluster, or its agent, creates by itself.
var builtIn = []string{
	"configmap/kube-root-ca.crt", "configmap/openshift-service-ca.crt", "service/kubernetes",
	"rolebinding.rbac.authorization.k8s.io/" + names.ApplierBinding,
}

// clusterRecords are kinds that only describe what happens on one cluster.
var clusterRecords = []string{"event", "event.events.k8s.io", "podmetrics.metrics.k8s.io", "lease.coordination.k8s.io"}

// dropGeneratedObjects leaves out the objects that an export lists, but that each cluster creates for itself.
func (w *wrapper) dropGeneratedObjects() error {
	w.drop("controllers create them on each cluster", func(d *manifest.Document) bool {
		return d.Exported() && (metav1.GetControllerOfNoCopy(d.Object) != nil || w.isGeneratedEndpoints(d) || w.isStatefulSetClaim(d))
	})
	w.drop("each cluster has its own", func(d *manifest.Document) bool {
		return d.Exported() && (slices.Contains(builtIn, keyOf(d)) || slices.Contains(clusterRecords, kindOf(d)) || isPlainDefaultAccount(d))
	})
	w.drop("Helm's record of a release is of no use on another cluster", func(d *manifest.Document) bool {
		return isSecret(d) && stringAt(d.Object.Object, "type") == "helm.sh/release.v1"
	})
	w.drop("a service account's token works only on the cluster that issued it. Pods get their own, or can mount a projected one", func(d *manifest.Document) bool {
		return isSecret(d) && stringAt(d.Object.Object, "type") == string(corev1.SecretTypeServiceAccountToken)
	})
	return nil
}

// isGeneratedEndpoints is false for the Endpoints of a Service with no selector, which people write.
func (w *wrapper) isGeneratedEndpoints(d *manifest.Document) bool {
	name := d.Object.GetName()
	switch kindOf(d) {
	case "endpointslice.discovery.k8s.io":
		return name == "kubernetes"
	case "endpoints":
		return name == "kubernetes" || slices.ContainsFunc(w.documents, func(service *manifest.Document) bool {
			spec, _ := service.Object.Object["spec"].(map[string]any)
			return keyOf(service) == "service/"+name && spec["selector"] != nil
		})
	default:
		return false
	}
}

// isStatefulSetClaim matches by name, because a StatefulSet's claim has no owner under the policy Retain.
func (w *wrapper) isStatefulSetClaim(d *manifest.Document) bool {
	if kindOf(d) != "persistentvolumeclaim" {
		return false
	}
	for _, set := range w.documents {
		for _, template := range mapsAt(set.Object.Object, "spec", "volumeClaimTemplates") {
			ordinal, found := strings.CutPrefix(d.Object.GetName(), stringAt(template, "metadata", "name")+"-"+set.Object.GetName()+"-")
			if _, err := strconv.ParseUint(ordinal, 10, 32); found && err == nil {
				return true
			}
		}
	}
	return false
}

func isPlainDefaultAccount(d *manifest.Document) bool {
	account := d.Object.Object
	return keyOf(d) == "serviceaccount/default" && account["imagePullSecrets"] == nil && account["automountServiceAccountToken"] == nil &&
		len(d.Object.GetAnnotations()) == 0
}
